/// @file
/// Boost.Beast's and Boost.Asio's blocking calls on a hearth stream. Needs Boost's headers.
#pragma once

#include <array>
#include <boost/asio/buffer.hpp>
#include <boost/asio/error.hpp>
#include <boost/system/error_code.hpp>
#include <boost/system/system_error.hpp>
#include <cstddef>
#include <exception>
#include <hearth/detail/cancellation_test.hpp>
#include <hearth/error.hpp>
#include <hearth/result.hpp>
#include <hearth/stream.hpp>
#include <span>

namespace hearth {

/// Asio's SyncReadStream and SyncWriteStream over a Stream or a TlsStream, which it borrows. A call
/// then suspends only its fiber. Errors are in the system category, as a socket's are, so each
/// equals both Asio's name for it and Boost's: a deadline gives `asio::error::timed_out`, and a
/// cancellation `asio::error::operation_aborted` or `errc::operation_canceled`. The end of the
/// stream is `asio::error::eof`. An error that has no errno, such as TLS's or an end without TLS's
/// goodbye, gives `errc::protocol_error`, and last_error() has the cause.
///
///     hearth::BeastStream adapted{stream};
///     boost::beast::http::read(adapted, buffer, request);
template <class Next = Stream>
class BeastStream {
 public:
  /// `next` must outlive this object.
  explicit BeastStream(Next& next) noexcept : next_{&next} {}

  /// Reads into the first buffer that is not empty.
  template <class Buffers>
  std::size_t read_some(const Buffers& buffers, boost::system::error_code& error) {
    const auto into = first_of<boost::asio::mutable_buffer>(buffers);
    const std::size_t count =
        unpack(next_->read({static_cast<std::byte*>(into.data()), into.size()}), error);
    if (!error && count == 0 && into.size() != 0) error = boost::asio::error::eof;
    return count;
  }

  /// Writes some of the buffers. Small ones are joined, so a short message takes one write.
  template <class Buffers>
  std::size_t write_some(const Buffers& buffers, boost::system::error_code& error) {
    std::array<std::byte, 4096> joined;
    auto from = first_of<boost::asio::const_buffer>(buffers);
    if (from.size() < joined.size()) {
      from = {joined.data(), boost::asio::buffer_copy(boost::asio::buffer(joined), buffers)};
    }
    return unpack(next_->write({static_cast<const std::byte*>(from.data()), from.size()}), error);
  }

  /// As above, but throws `boost::system::system_error`.
  template <class Buffers>
  std::size_t read_some(const Buffers& buffers) {
    boost::system::error_code error;
    return unless(error, read_some(buffers, error));
  }

  /// As above, but throws `boost::system::system_error`.
  template <class Buffers>
  std::size_t write_some(const Buffers& buffers) {
    boost::system::error_code error;
    return unless(error, write_some(buffers, error));
  }

  /// The stream's own error, from the last call that failed.
  [[nodiscard]] std::error_code last_error() const noexcept { return last_error_; }

 private:
  template <class Buffer, class Buffers>
  static Buffer first_of(const Buffers& buffers) {
    const auto end = boost::asio::buffer_sequence_end(buffers);
    for (auto at = boost::asio::buffer_sequence_begin(buffers); at != end; ++at) {
      if (const Buffer buffer{*at}; buffer.size() != 0) return buffer;
    }
    return {};
  }

  static std::size_t unless(const boost::system::error_code& error, std::size_t count) {
    if (error) throw boost::system::system_error{error};
    return count;
  }

  static bool is_cancellation(const std::exception& thrown) noexcept {
    const auto* error = dynamic_cast<const boost::system::system_error*>(&thrown);
    return error != nullptr && error->code() == boost::system::errc::operation_canceled;
  }

  std::size_t unpack(const Result<std::size_t>& count, boost::system::error_code& error) {
    error = {};
    if (count) return *count;
    last_error_ = count.error();
    if (last_error_ == std::errc::operation_canceled) detail::expect_cancellation(&is_cancellation);
    const bool is_errno = last_error_.category() == std::generic_category() ||
                          last_error_.category() == std::system_category();
    error.assign(is_errno ? last_error_.value() : EPROTO, boost::system::system_category());
    return 0;
  }

  Next* next_;
  std::error_code last_error_;
};

}  // namespace hearth
