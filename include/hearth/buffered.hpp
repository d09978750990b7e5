/// @file
/// Buffers in front of a stream, each with a limit on its size. One is for one fiber at a time, can
/// be moved but not copied, and must not outlive its stream, which may be of any type with Stream's
/// read(), or its write() and write_all().
#pragma once

#include <algorithm>
#include <chrono>
#include <concepts>
#include <cstddef>
#include <hearth/deadline.hpp>
#include <hearth/error.hpp>
#include <hearth/result.hpp>
#include <hearth/stream.hpp>
#include <span>
#include <stdexcept>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

namespace hearth {

/// The limit on a buffer unless another is given.
inline constexpr std::size_t default_buffer_limit = std::size_t{64} * 1024;

namespace detail {

inline std::size_t checked_buffer_limit(std::size_t limit) {
  if (limit == 0) throw std::invalid_argument{"hearth: a buffer's limit must be at least 1 byte"};
  return limit;
}

// Whether a buffer that a burst made large should go, now that it held only `used` bytes.
constexpr bool is_oversized(std::size_t capacity, std::size_t used) noexcept {
  return capacity > default_buffer_limit && used < capacity / 8;
}

// A position in a buffer, which a move resets as it empties the buffer. It cannot be copied, since
// a copy of a buffer would read or write the same bytes twice.
struct BufferOffset {
  BufferOffset() = default;
  BufferOffset(BufferOffset&& other) noexcept : bytes{std::exchange(other.bytes, 0)} {}
  BufferOffset& operator=(BufferOffset&& other) noexcept {
    bytes = std::exchange(other.bytes, 0);
    return *this;
  }
  ~BufferOffset() = default;

  std::size_t bytes = 0;
};

}  // namespace detail

/// Reads lines and records. A call that fails consumes nothing, and a view that one returns lasts
/// until the next. Calls fail with `std::errc::message_size` if they need more than the limit, and
/// with Errc::end_of_stream if the stream ends first; buffered() then holds what did come.
template <class Source = Stream>
class BufferedReader {
 public:
  /// The buffer starts small, grows to `limit` bytes, and shrinks again in light use. Throws
  /// `std::invalid_argument` for 0.
  explicit BufferedReader(Source& source, std::size_t limit = default_buffer_limit)
      : source_{&source}, limit_{detail::checked_buffer_limit(limit)} {}

  /// As Stream::read().
  Result<std::size_t> read(std::span<std::byte> into) {
    if (begin_.bytes == end_.bytes) return source_->read(into);
    const std::span<const std::byte> some =
        consume(std::min(into.size(), end_.bytes - begin_.bytes));
    std::ranges::copy(some, into.begin());
    return some.size();
  }

  /// The next `count` bytes, which stay unread.
  [[nodiscard]] Result<std::span<const std::byte>> peek(std::size_t count) {
    if (count > limit_) return std::errc::message_size;
    while (end_.bytes - begin_.bytes < count) {
      if (const Result<void> filled = fill(); !filled) return filled.error();
    }
    return buffered().first(count);
  }

  /// The next `count` bytes.
  [[nodiscard]] Result<std::span<const std::byte>> read_exact(std::size_t count) {
    return peek(count).transform([&](auto /*bytes*/) { return consume(count); });
  }

  /// The text before the next `delimiter`, which is consumed too.
  [[nodiscard]] Result<std::string_view> read_until(std::string_view delimiter) {
    for (std::size_t searched = 0;;) {
      const std::string_view text{reinterpret_cast<const char*>(buffered().data()),
                                  end_.bytes - begin_.bytes};
      if (const std::size_t at = text.find(delimiter, searched); at != std::string_view::npos) {
        consume(at + delimiter.size());
        return text.substr(0, at);
      }
      searched = text.size() - std::min(text.size(), delimiter.size() - 1);
      if (const Result<void> filled = fill(); !filled) return filled.error();
    }
  }

  /// The next line, without its `\n` or `\r\n`.
  [[nodiscard]] Result<std::string_view> read_line() {
    return read_until("\n").transform([](std::string_view line) {
      return line.substr(0, line.size() - (line.ends_with('\r') ? 1 : 0));
    });
  }

  /// What has come from the stream and has not been consumed.
  [[nodiscard]] std::span<const std::byte> buffered() const noexcept {
    return std::span{buffer_}.subspan(begin_.bytes, end_.bytes - begin_.bytes);
  }

 private:
  std::span<const std::byte> consume(std::size_t count) noexcept {
    const std::span<const std::byte> bytes = buffered().first(count);
    begin_.bytes += count;
    return bytes;
  }

  Result<void> fill() {
    constexpr std::size_t first_size = 4096;
    if (begin_.bytes != 0) {
      if (detail::is_oversized(buffer_.size(), end_.bytes)) {
        buffer_ = std::vector<std::byte>(buffered().begin(), buffered().end());
      } else {
        std::ranges::copy(buffered(), buffer_.begin());
      }
      end_.bytes -= std::exchange(begin_.bytes, 0);
    }
    if (end_.bytes == limit_) return std::errc::message_size;
    if (end_.bytes == buffer_.size())
      buffer_.resize(std::min(limit_, std::max(first_size, 2 * end_.bytes)));
    const Result<std::size_t> count = source_->read(std::span{buffer_}.subspan(end_.bytes));
    if (!count) return count.error();
    if (*count == 0) return Errc::end_of_stream;
    end_.bytes += *count;
    return {};
  }

  Source* source_;
  std::size_t limit_;
  std::vector<std::byte> buffer_;
  detail::BufferOffset begin_;
  detail::BufferOffset end_;
};

/// Gathers small writes into one. Call flush() when the peer should have them, and before you close
/// the stream or end its writing.
///
/// The destructor writes out what was added since the last flush, and so may wait. It gives up once
/// the peer has taken nothing for 30 s, or 200 ms after the caller is cancelled or reaches its
/// deadline. Having nobody to tell, it then closes the stream, so that nothing follows the gap. A
/// TCP or TLS peer sees an error instead of a clean end. After a flush that failed, the caller
/// knows, and the destructor does nothing unless more was added.
template <class Sink = Stream>
class BufferedWriter {
 public:
  /// Holds at most `limit` bytes. Throws `std::invalid_argument` for 0.
  explicit BufferedWriter(Sink& sink, std::size_t limit = default_buffer_limit)
      : sink_{&sink}, limit_{detail::checked_buffer_limit(limit)} {}

  /// Takes over what `other` holds.
  BufferedWriter(BufferedWriter&& other) noexcept = default;

  /// First does as the destructor.
  BufferedWriter& operator=(BufferedWriter&& other) noexcept {
    if (this == &other) return *this;
    finish();
    sink_ = other.sink_;
    limit_ = other.limit_;
    buffer_ = std::exchange(other.buffer_, {});
    written_ = std::move(other.written_);
    awaits_flush_ = other.awaits_flush_;
    return *this;
  }

  ~BufferedWriter() { finish(); }

  /// Adds `data`, flushing first if it does not fit. If that fails, none of it was added. Data
  /// larger than the limit goes straight to the stream's write_all().
  Result<void> write_all(std::span<const std::byte> data) {
    if (data.size() > limit_ - buffer_.size()) {
      if (const Result<void> flushed = flush(); !flushed) return flushed;
      if (data.size() > limit_) return sink_->write_all(data);
    }
    buffer_.insert(buffer_.end(), data.begin(), data.end());
    awaits_flush_ = awaits_flush_ || !data.empty();
    return {};
  }

  /// The same for text.
  Result<void> write_all(std::string_view text) {
    return write_all(std::as_bytes(std::span{text}));
  }

  /// Writes out all that is held. After a failure it still holds exactly what was not written.
  [[nodiscard]] Result<void> flush() {
    awaits_flush_ = false;
    while (!buffered().empty()) {
      if (const Result<void> written = write_some(); !written) return written;
    }
    if (detail::is_oversized(buffer_.capacity(), buffer_.size()))
      buffer_ = std::vector<std::byte>{};
    buffer_.clear();
    written_.bytes = 0;
    return {};
  }

  /// What has yet to be written.
  [[nodiscard]] std::span<const std::byte> buffered() const noexcept {
    return std::span{buffer_}.subspan(written_.bytes);
  }

 private:
  static constexpr std::chrono::seconds longest_stall{30};
  static constexpr std::chrono::milliseconds last_chance{200};

  Result<void> write_some() {
    const Result<std::size_t> count = sink_->write(buffered());
    if (!count) return count.error();
    written_.bytes += *count;
    return {};
  }

  // A socket wakes its writer only once much of it is free, so a second try tells a peer that is
  // slow from one that has stopped.
  Result<void> write_some_unless_stalled() {
    const auto within = [&](std::chrono::milliseconds span) {
      const Deadline limit{span};
      return write_some();
    };
    const Result<void> written = within(longest_stall);
    return written.error() == std::errc::timed_out ? within(last_chance) : written;
  }

  bool write_rest() noexcept try {
    std::error_code error;
    while (!error && !buffered().empty()) error = write_some_unless_stalled().error();
    if (error != std::errc::timed_out && error != std::errc::operation_canceled) return !error;
    const Shield shield;
    const Deadline limit{last_chance};
    return flush().has_value();
  } catch (...) {
    return false;
  }

  void finish() noexcept try {
    if (!awaits_flush_ || write_rest()) return;
    if constexpr (std::derived_from<Sink, Handle>) {
      detail::close_abruptly(*sink_);
    } else if constexpr (requires { sink_->close(); }) {
      static_cast<void>(sink_->close());
    }
  } catch (...) {  // NOLINT(bugprone-empty-catch): there is nothing else to try
  }

  Sink* sink_;
  std::size_t limit_;
  std::vector<std::byte> buffer_;
  detail::BufferOffset written_;
  bool awaits_flush_ = false;  // bytes were added since the caller last heard how a flush went
};

}  // namespace hearth
