#include <array>
#include <charconv>

#include "serve/echo.hpp"
#include "serve/load.hpp"

namespace bench::serve {
namespace {

using namespace std::string_view_literals;

std::size_t size_of_echo(std::string_view received) {
  return received.size() < prefix_bytes ? 0 : message_size(std::as_bytes(std::span{received}));
}

std::size_t size_of_line(std::string_view received) { return received.find('\n') + 1; }

std::size_t size_of_frame(std::string_view received) {
  if (received.size() < prefix_bytes) return 0;
  return prefix_bytes +
         boost::endian::load_big_u32(reinterpret_cast<const unsigned char*>(received.data()));
}

std::size_t size_of_response(std::string_view received) {
  constexpr std::string_view field = "Content-Length: ";
  const std::size_t header = received.find("\r\n\r\n");
  if (header == std::string_view::npos) return 0;
  std::size_t body = 0;
  if (const std::size_t at = received.find(field); at < header)
    std::from_chars(&received[at + field.size()], &received[header], body);
  return header + 4 + body;
}

constexpr auto all_protocols = std::to_array<Protocol>({
    {"echo", "a body behind its length, as `serve` sends it", size_of_echo},
    {"http", "GET /health", size_of_response, "GET /health HTTP/1.1\r\nHost: a\r\n\r\n", "200 OK"},
    {"thrift", "the Thrift example's lookup(\"term\")", size_of_frame,
     "\0\0\0\36\x80\1\0\1\0\0\0\6lookup\0\0\0\1\13\0\1\0\0\0\4term\0"sv, "\x80\1\0\2"sv},
    {"memcached", "a set", size_of_line, "set key 0 0 5\r\nvalue\r\n", "STORED"},
    {"catalog", "one product of the catalog example", size_of_line, "7\n", "OK product", true},
});

}  // namespace

std::span<const Protocol> protocols() noexcept { return all_protocols; }

}  // namespace bench::serve
