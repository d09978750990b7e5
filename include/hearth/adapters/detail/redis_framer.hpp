// Finds where each of a Redis server's messages ends, and takes out what is no part of its value.
//
// A RESP3 attribute annotates the value after it, at any depth, and Redis 7.0 may put a push in the
// middle of EXEC's reply. Neither counts towards the length of the aggregate around it. hiredis
// would count them, and leave the end of one reply to be taken for the next.
#pragma once

#include <algorithm>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <hearth/result.hpp>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace hearth::detail {

// What a push inside another value is.
enum class InnerPush : bool { separate, element };

// For one message.
class RedisFramer {
 public:
  // Takes bytes from the front of `input`, up to the end of the message. Returns those of its
  // value, moved together within `input`.
  Result<std::span<char>> take(std::span<char>& input, InnerPush inner) {
    char* const start = input.data();
    std::size_t kept = 0;
    while (!input.empty() && !is_complete()) {
      if (blob_left_ == 0 && line_.empty()) begin_line(input.front(), inner);
      const Result<std::size_t> size = blob_left_ != 0 ? pass_blob(input) : pass_line(input);
      if (!size) return size.error();
      if (part_ == Part::push) pushes_.append(input.data(), *size);
      if (part_ == Part::value) {
        if (start + kept != input.data()) std::memmove(start + kept, input.data(), *size);
        kept += *size;
      }
      input = input.subspan(*size);
    }
    return std::span{start, kept};
  }

  [[nodiscard]] bool is_complete() const noexcept { return to_keep_ == 0 && blob_left_ == 0; }

  // The pushes that were taken out, one after another.
  [[nodiscard]] std::string take_pushes() noexcept { return std::move(pushes_); }

 private:
  enum class Part : std::uint8_t { value, attribute, push };

  void begin_line(char type, InnerPush inner) noexcept {
    if (to_remove_ != 0) return;
    const bool is_separate = type == '>' && has_begun_ && inner == InnerPush::separate;
    part_ = type == '|' ? Part::attribute : Part::value;
    if (is_separate) part_ = Part::push;
    to_remove_ = is_separate ? 1 : 0;
    has_begun_ = has_begun_ || part_ == Part::value;
  }

  Result<std::size_t> pass_blob(std::span<const char> input) noexcept {
    const std::size_t size = std::min<std::uint64_t>(blob_left_, input.size());
    blob_left_ -= size;
    return size;
  }

  Result<std::size_t> pass_line(std::span<const char> input) {
    constexpr std::size_t enough_for_a_length = 32;
    for (std::size_t at = 0; at < input.size(); ++at) {
      if (line_.size() < enough_for_a_length) line_ += input[at];
      const bool ends = after_return_ && input[at] == '\n';
      after_return_ = input[at] == '\r';
      if (!ends) continue;
      if (!count_line()) return std::errc::bad_message;
      line_.clear();
      return at + 1;
    }
    return input.size();
  }

  // A line is a whole value, or gives the length of a blob or an aggregate. False if it is neither.
  bool count_line() noexcept {
    const char type = line_.front();
    const auto is_one_of = [type](std::string_view types) {
      return types.find(type) != std::string_view::npos;
    };
    std::uint64_t& values = part_ == Part::value ? to_keep_ : to_remove_;
    if (type != '|') --values;
    if (is_one_of("+-:_,#(") || std::string_view{line_}.substr(1) == "-1\r\n") return true;
    std::uint32_t length = 0;
    const auto [end, error] = std::from_chars(&line_[1], line_.data() + line_.size(), length);
    if (error != std::errc{} || *end != '\r') return false;
    if (is_one_of("$=!")) {
      blob_left_ = std::uint64_t{length} + 2;
    } else {
      values += std::uint64_t{length} * (is_one_of("%|") ? 2U : 1U);
    }
    return is_one_of("$=!*~>%|");
  }

  std::uint64_t to_keep_ = 1;    // the message's values that have yet to begin
  std::uint64_t to_remove_ = 0;  // the same for the attribute or push that is passing
  std::uint64_t blob_left_ = 0;  // in bytes, with the line's end
  std::string line_;             // the start of the line that is passing
  std::string pushes_;
  Part part_ = Part::value;  // what that line, or its blob, belongs to
  bool after_return_ = false;
  bool has_begun_ = false;
};

}  // namespace hearth::detail
