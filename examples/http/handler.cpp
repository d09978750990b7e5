#include "http/handler.hpp"

#include "http/path.hpp"

namespace gateway {
namespace {

using http::status;

Response from_redis(const Reply& reply) {
  if (!reply) return text_response(status::bad_gateway, "Redis did not answer\n");
  const auto text = [&] { return std::string{reply->str, reply->len}; };
  if (reply->type == REDIS_REPLY_ERROR) {
    return text_response(status::bad_gateway, "Redis said: " + text() + "\n");
  }
  if (reply->type == REDIS_REPLY_STRING) {
    return text_response(status::ok, text(), "application/octet-stream");
  }
  if (reply->type == REDIS_REPLY_NIL) return text_response(status::not_found, "no such key\n");
  return Response{status::no_content, 11};
}

Response not_allowed(const char* allowed) {
  Response response =
      text_response(status::method_not_allowed, std::string{"use "} + allowed + "\n");
  response.set(http::field::allow, allowed);
  return response;
}

}  // namespace

Response text_response(status status, std::string text, const char* content_type) {
  Response response{status, 11, std::move(text)};
  response.set(http::field::content_type, content_type);
  response.prepare_payload();
  return response;
}

Response respond(const Request& request, const Redis& redis) {
  constexpr std::string_view keys = "/keys/";
  std::string_view path{request.target().data(), request.target().size()};
  path = path.substr(0, path.find('?'));
  const http::verb method = request.method();
  const bool reads = method == http::verb::get || method == http::verb::head;
  if (path == "/health")
    return reads ? text_response(status::ok, "ok\n") : not_allowed("GET, HEAD");
  if (!path.starts_with(keys) || path == keys) {
    return text_response(status::not_found, "try /health or /keys/NAME\n");
  }

  const std::optional<std::string> key = percent_decoded(path.substr(keys.size()));
  if (!key) return text_response(status::bad_request, "a % must be followed by two hex digits\n");
  if (reads) return from_redis(redis({"GET", *key}));
  if (method == http::verb::put) return from_redis(redis({"SET", *key, request.body()}));
  if (method == http::verb::delete_) return from_redis(redis({"DEL", *key}));
  return not_allowed("GET, HEAD, PUT, DELETE");
}

std::optional<Response> refuse(const boost::system::error_code& error) {
  const bool is_about_http =
      error.category() == make_error_code(http::error::bad_method).category();
  if (!is_about_http || error == http::error::end_of_stream) return std::nullopt;
  Response response = text_response(status::bad_request, error.message() + "\n");
  if (error == http::error::body_limit) {
    response = text_response(status::payload_too_large, "a body may have up to 1 MiB\n");
  } else if (error == http::error::header_limit || error == http::error::buffer_overflow) {
    response =
        text_response(status::request_header_fields_too_large, "a header may have up to 8 KiB\n");
  }
  response.keep_alive(false);
  return response;
}

}  // namespace gateway
