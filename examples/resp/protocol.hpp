// Redis's protocol, RESP2: requests in, replies out.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace resp {

inline constexpr std::size_t max_request = std::size_t{1} << 20U;
inline constexpr std::size_t max_inline_request = 4096;
inline constexpr std::size_t max_words = 1024;

using Words = std::vector<std::string_view>;

struct Parsed {
  enum class State : std::uint8_t { complete, partial, malformed };

  State state;
  std::size_t size = 0;      // the request's, or the least that it can be if it is partial
  std::string_view fault{};  // why it is malformed
};

// Reads the request at the front of `input`: an array of bulk strings, or a line of plain words.
// If it is complete, `words` points into `input`.
Parsed parse_request(std::string_view input, Words& words);

// Accepts only the form that Redis itself would write.
std::optional<std::int64_t> parse_integer(std::string_view text) noexcept;

class Replies {
 public:
  void status(std::string_view text) { text_.append("+").append(text).append("\r\n"); }
  void error(std::string_view text);  // which may quote a client's bytes
  void integer(std::int64_t value) { line(':', value); }
  void bulk(std::string_view bytes);
  void no_bulk() { line('$', -1); }
  void array(std::int64_t size) { line('*', size); }
  void no_array() { line('*', -1); }

  [[nodiscard]] std::string_view text() const noexcept { return text_; }
  void clear() noexcept { text_.clear(); }

 private:
  void line(char kind, std::int64_t number);

  std::string text_;
};

}  // namespace resp
