// The gateway's HTTP, in Beast's blocking calls. Nothing here knows of fibers: the benchmarks run
// the same code on a thread for each connection.
#pragma once

#include <hiredis/hiredis.h>

#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http.hpp>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace gateway {

namespace http = boost::beast::http;

using Request = http::request<http::string_body>;
using Response = http::response<http::string_body>;

inline constexpr std::uint32_t max_header = 8 * 1024;
inline constexpr std::size_t max_body = std::size_t{1} << 20U;

// Sends Redis a command. Null if it cannot be reached in time.
using Reply = std::unique_ptr<redisReply, decltype(&freeReplyObject)>;
using Redis = std::function<Reply(std::initializer_list<std::string_view>)>;

Response respond(const Request& request, const Redis& redis);

// The answer to a request that could not be read, if it deserves one.
std::optional<Response> refuse(const boost::system::error_code& error);

// Beast's own limit counts only the part of a header that it has yet to parse, which a client can
// keep small for ever.
template <class Stream>
struct HeaderMeter {
  template <class Buffers>
  std::size_t read_some(const Buffers& buffers, boost::system::error_code& error) {
    if (bytes > max_header) error = http::error::header_limit;
    const std::size_t count = bytes > max_header ? 0 : stream.read_some(buffers, error);
    bytes += count;
    return count;
  }

  template <class Buffers>
  std::size_t read_some(const Buffers& buffers);  // Beast asks for it, and never calls it

  Stream& stream;
  std::size_t bytes;
};

// Reads one request and answers it. Returns whether the connection may carry another, which it may
// not once `is_last()`.
template <class Stream, class Respond, class IsLast>
bool exchange(Stream& stream, boost::beast::flat_buffer& buffer, Respond respond, IsLast is_last) {
  boost::system::error_code error;
  http::request_parser<http::string_body> parser;
  parser.header_limit(max_header);
  parser.body_limit(max_body);
  HeaderMeter<Stream> metered{stream, buffer.size()};
  http::read_header(metered, buffer, parser, error);
  if (!error && !parser.chunked() && parser.get().count(http::field::transfer_encoding) != 0) {
    error = http::error::bad_transfer_encoding;
  }
  if (!error && !parser.is_done()) {
    if (boost::beast::iequals(parser.get()[http::field::expect], "100-continue")) {
      http::write(stream, Response{http::status::continue_, 11}, error);
    }
    if (!error) http::read(stream, buffer, parser, error);
  }
  if (error) {
    if (const std::optional<Response> refusal = refuse(error)) http::write(stream, *refusal, error);
    return false;
  }

  const Request& request = parser.get();
  Response response = respond(request);
  response.version(request.version());
  response.keep_alive(request.keep_alive() && !is_last());
  if (request.method() == http::verb::head) response.body().clear();
  http::write(stream, response, error);
  return !error && response.keep_alive();
}

Response text_response(http::status status, std::string text,
                       const char* content_type = "text/plain");

}  // namespace gateway
