// One TLS connection's state, shared by its readers and writers.
//
// OpenSSL works on memory alone, and the waits happen between its calls. It keeps its errors in a
// thread-local queue, which a fiber that waited inside it could leave behind.
//
// Each direction has a turn, which is held while waiting for the network. A wait for a turn
// therefore obeys deadlines and cancellation, and a reader never waits for the writers' turn.
#pragma once

#include <openssl/ssl.h>
#include <poll.h>

#include <algorithm>
#include <cstddef>
#include <hearth/adapters/detail/tls_pipe.hpp>
#include <hearth/adapters/tls_context.hpp>
#include <hearth/detail/wait_queue.hpp>
#include <hearth/error.hpp>
#include <hearth/mutex.hpp>
#include <hearth/result.hpp>
#include <hearth/semaphore.hpp>
#include <hearth/tcp.hpp>
#include <memory>
#include <new>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

namespace hearth::detail {

class TlsSession {
 public:
  TlsSession(const TlsContext& context, TcpStream connection)
      : transport{std::move(connection)}, ssl_{SSL_new(context.native_handle()), SSL_free} {
    if (!ssl_) throw std::bad_alloc{};
    BIO* bio = pipe_.make_bio();
    SSL_set_bio(ssl(), bio, bio);
    SSL_set_mode(ssl(), SSL_MODE_RELEASE_BUFFERS);
  }

  [[nodiscard]] SSL* ssl() const noexcept { return ssl_.get(); }

  // Before the session is shared, so it takes no turn.
  Result<void> shake_hands(int (*side)(SSL*)) {
    for (;;) {
      Needs needs;
      const Result<std::size_t> done = attempt(side, needs);
      // If this fails before the end, the peer may have said why, and the next read finds out.
      const Result<void> sent = flush();
      if (done) return *done == 0 ? Result<void>{Errc::end_of_stream} : sent;
      if (done.error() != std::errc::operation_would_block) return done.error();
      if (const Result<void> fed = feed(needs.room); !fed) return fed;
    }
  }

  // 0 is the peer's goodbye.
  Result<std::size_t> read(std::span<std::byte> buffer) {
    if (const Result<void> mine = reading_.acquire(); !mine) return mine.error();
    const Turn turn{&reading_};
    if (!transport.is_open()) return std::errc::bad_file_descriptor;
    if (buffer.empty()) return std::size_t{0};
    for (;;) {
      Needs needs;
      const Result<std::size_t> count = attempt(
          [&](SSL* ssl) { return SSL_read(ssl, buffer.data(), one_record_of(buffer)); }, needs);
      if (needs.flush) flush_if_convenient();
      if (count.error() != std::errc::operation_would_block) return count;
      if (const Result<void> fed = feed(needs.room); !fed) return fed.error();
    }
  }

  Result<std::size_t> write(std::span<const std::byte> data) {
    if (const Result<void> mine = writing_.acquire(); !mine) return mine.error();
    const Turn turn{&writing_};
    return write_record(data);
  }

  Result<void> write_all(std::span<const std::byte> data) {
    if (const Result<void> mine = writing_.acquire(); !mine) return mine;
    const Turn turn{&writing_};
    std::size_t done = 0;
    do {
      const Result<std::size_t> count = write_record(data.subspan(done));
      if (!count && done != 0) torn_ = true;
      if (!count) return count.error();
      done += *count;
    } while (done < data.size());
    return {};
  }

  Result<void> shutdown_write() {
    if (const Result<void> mine = writing_.acquire(); !mine) return mine;
    const Turn turn{&writing_};
    return say_goodbye();
  }

  bool try_shutdown_write() {
    if (!writing_.try_acquire()) return false;
    const Turn turn{&writing_};
    return has_room() && say_goodbye();
  }

  [[nodiscard]] bool has_buffered_input() {
    const std::lock_guard lock{mutex_};
    return pipe_.has_input() || SSL_has_pending(ssl()) == 1;
  }

  TcpStream transport;

 private:
  struct EndTurn {
    void operator()(Semaphore* turn) const noexcept { turn->release(); }
  };
  using Turn = std::unique_ptr<Semaphore, EndTurn>;

  // What a call of OpenSSL leaves to be done.
  struct Needs {
    bool flush = false;
    std::size_t room = 0;  // for reading, if it ran out of input
  };

  static int one_record_of(std::span<const std::byte> bytes) noexcept {
    return static_cast<int>(std::min<std::size_t>(bytes.size(), SSL3_RT_MAX_PLAIN_LENGTH));
  }

  template <class Call>
  Result<std::size_t> attempt(Call call, Needs& needs) {
    const std::lock_guard lock{mutex_};
    if (fatal_) return fatal_;
    ERR_clear_error();
    const Result<std::size_t> count = interpret(call(ssl()));
    needs = {.flush = pipe_.has_output(), .room = pipe_.room_wanted()};
    if (!fatal_ && !pipe_.has_input()) free_buffers();
    return count;
  }

  // Under `mutex_`, straight after the call.
  Result<std::size_t> interpret(int outcome) {
    if (outcome > 0) return static_cast<std::size_t>(outcome);
    const int kind = SSL_get_error(ssl(), outcome);
    if (kind == SSL_ERROR_WANT_READ) return std::errc::operation_would_block;
    if (kind == SSL_ERROR_ZERO_RETURN) return std::size_t{0};
    fatal_ = take_tls_error();
    const long verdict = SSL_get_verify_result(ssl());
    if (verdict != X509_V_OK && SSL_get_verify_mode(ssl()) != SSL_VERIFY_NONE) {
      fatal_ = {static_cast<int>(verdict), certificate_category()};
    }
    return fatal_;
  }

  // Under `mutex_`. SSL_MODE_RELEASE_BUFFERS misses the buffers that a session ticket sets up. Many
  // releases of OpenSSL would free a record that is partly read, so this waits for the next header.
  void free_buffers() noexcept {
    if (SSL_is_init_finished(ssl()) == 1 && SSL_has_pending(ssl()) == 0 &&
        std::string_view{SSL_rstate_string(ssl())} == "RH") {
      SSL_free_buffers(ssl());
    }
  }

  // In the readers' turn.
  Result<void> feed(std::size_t room) {
    TlsPipe::Block block{new (std::nothrow) std::byte[room]};
    if (!block) return std::errc::not_enough_memory;
    const Result<std::size_t> count = transport.read({block.get(), room});
    if (!count) return count.error();
    if (*count == 0) return Errc::end_of_stream;
    const std::lock_guard lock{mutex_};
    pipe_.give_input(std::move(block), *count);
    return {};
  }

  // Sends what a read produced, such as an alert, or leaves it to a later call. To wait for a
  // writer or for room could be to wait for a peer that waits for this read.
  void flush_if_convenient() {
    if (!writing_.try_acquire()) return;
    const Turn turn{&writing_};
    if (has_room()) flush();
  }

  // --- In the writers' turn ---

  [[nodiscard]] bool has_room() const noexcept {
    pollfd room{transport.native_handle(), POLLOUT, 0};
    return ::poll(&room, 1, 0) == 1;
  }

  Result<void> say_goodbye() {
    return send([](SSL* ssl) { return SSL_shutdown(ssl) < 0 ? -1 : 1; })
        .and_then([&](std::size_t /*count*/) {
          torn_ = true;  // to OpenSSL, a later write would be fatal to the reads too
          return transport.shutdown_write();
        });
  }

  Result<std::size_t> write_record(std::span<const std::byte> data) {
    if (data.empty()) return transport.write(data);
    const Result<std::size_t> count =
        send([&](SSL* ssl) { return SSL_write(ssl, data.data(), one_record_of(data)); });
    return count == 0U ? Result<std::size_t>{std::errc::broken_pipe} : count;
  }

  // Makes `call`, and sends what it produced.
  template <class Call>
  Result<std::size_t> send(Call call) {
    // A record cannot be taken back, so a deadline that has already passed must act before it.
    if (const std::errc error = interruption(); error != no_error) return error;
    if (!transport.is_open()) return std::errc::bad_file_descriptor;
    if (torn_) return std::errc::broken_pipe;
    Needs needs;
    return attempt(call, needs).and_then([&](std::size_t count) {
      const Result<void> sent = flush();
      torn_ = !sent;
      return sent.transform([&] { return count; });
    });
  }

  // After a failure, the next call goes on from where this one stopped.
  Result<void> flush() {
    while (!torn_) {
      if (sent_ == sending_.size()) {
        const std::lock_guard lock{mutex_};
        sending_ = pipe_.take_output();
        sent_ = 0;
        if (sending_.empty()) return {};
      }
      const Result<std::size_t> count = transport.write(std::span{sending_}.subspan(sent_));
      if (!count) return count.error();
      sent_ += *count;
    }
    return std::errc::broken_pipe;
  }

  Semaphore reading_{1};
  Semaphore writing_{1};  // keeps records in order, and guards the next three
  std::vector<std::byte> sending_;
  std::size_t sent_ = 0;
  bool torn_ = false;
  Mutex mutex_;  // guards the rest, and is never held while waiting for the network
  TlsPipe pipe_;
  std::unique_ptr<SSL, decltype(&SSL_free)> ssl_;
  std::error_code fatal_;
};

}  // namespace hearth::detail
