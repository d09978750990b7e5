/// @file
/// The two directions of a gRPC stream, as a handler and a client both see them. Each keeps the
/// message that gRPC is working on, so a deadline can end a wait and leave the call alive.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <hearth/adapters/grpc_status.hpp>
#include <hearth/error.hpp>
#include <hearth/event.hpp>
#include <hearth/result.hpp>
#include <hearth/semaphore.hpp>
#include <memory>
#include <string>
#include <system_error>
#include <utility>

namespace hearth {

namespace detail {

template <class Call, class Message>
class GrpcReading;
template <class Call, class Message>
class GrpcWriting;

// gRPC reports a message that it could not parse just as it does the end of the stream. But to
// parse one is to clear it first, which removes this mark: a field with a number that protobuf
// reserves.
inline constexpr const char* unparsed_mark = "\xc0\xa3\x09\x01";

template <class Message>
concept Protobuf = requires(Message message) { message.SerializePartialAsString(); };

template <class Message>
void mark_unparsed(Message& message) {
  if constexpr (Protobuf<Message>)
    static_cast<void>(message.ParsePartialFromString(std::string{unparsed_mark}));
}

template <class Message>
bool has_lost_mark(const Message& message) {
  if constexpr (Protobuf<Message>) return message.SerializePartialAsString() != unparsed_mark;
  return false;
}

}  // namespace detail

/// The messages that the other side sends. Reads from several fibers take turns.
template <class Message>
class GrpcReader {
 public:
  GrpcReader(const GrpcReader&) = delete;
  GrpcReader& operator=(const GrpcReader&) = delete;
  ~GrpcReader() = default;

  /// Waits for the next message. After the last it fails with Errc::end_of_stream, and in a handler
  /// whose call was broken off, with `std::errc::operation_canceled`. A message that cannot be
  /// parsed ends the call with `INTERNAL`: a handler is cancelled, and a client's read fails with
  /// `std::errc::bad_message`. After a deadline of the caller's own, the next read goes on where
  /// this one stopped.
  ///
  /// gRPC may show a handler a plain end after a message over its size limit, or if the client
  /// cancels after its last write. The client then gets a failure. If a part must never be taken
  /// for the whole, have the client send a count or a closing message.
  [[nodiscard]] Result<Message> read() {
    if (const Result<void> turn = turn_.acquire(); !turn) return {unexpect, turn.error()};
    const std::unique_ptr<Semaphore, decltype([](Semaphore* held) { held->release(); })> guard{
        &turn_};
    if (!is_asked_for_) {
      if (end_) return {unexpect, end_};
      is_asked_for_ = true;
      arrival_.reset();
      detail::mark_unparsed(message_);
      start_(message_);
    }
    if (const Result<void> came = arrival_.wait(); !came) return {unexpect, came.error()};
    is_asked_for_ = false;
    if (end_) return {unexpect, end_};
    return std::move(message_);
  }

 private:
  template <class, class>
  friend class detail::GrpcReading;

  explicit GrpcReader(std::function<void(Message&)> start) : start_{std::move(start)} {}

  std::function<void(Message&)> start_;
  Semaphore turn_{1};
  Event arrival_;
  bool is_asked_for_ = false;  // gRPC then has the rest, until the arrival
  Message message_;
  std::error_code end_;
};

/// The messages for the other side. Writes from several fibers take turns.
template <class Message>
class GrpcWriter {
 public:
  GrpcWriter(const GrpcWriter&) = delete;
  GrpcWriter& operator=(const GrpcWriter&) = delete;
  ~GrpcWriter() = default;

  /// Waits until gRPC has taken the message before, and gives it this one. As with a socket,
  /// success does not show that it will arrive, and a failure has sent nothing. Once the call has
  /// ended, it fails with `std::errc::operation_canceled` in a handler, which is then cancelled,
  /// and with `std::errc::broken_pipe` in a client.
  Result<void> write(Message message) {
    if (const Result<void> room = room_.acquire(); !room) return room.error();
    if (State idle = State::idle; failure_ || !state_.compare_exchange_strong(idle, State::busy)) {
      const std::error_code error = failure_ ? failure_ : make_error_code(std::errc::broken_pipe);
      room_.release();
      return error;
    }
    has_begun_ = true;
    message_ = std::move(message);
    start_(&message_);
    return {};
  }

  /// Sends the context's initial metadata now, if the first write has not done so. gRPC's own
  /// clients can wait for that to learn that a stream with nothing to say yet has begun.
  Result<void> send_initial_metadata() {
    if (const Result<void> room = room_.acquire(); !room) return room.error();
    if (!std::exchange(has_begun_, true)) start_(nullptr);
    room_.release();
    return {};
  }

 private:
  template <class, class>
  friend class detail::GrpcWriting;

  enum class State : std::uint8_t { idle, busy, closed };

  explicit GrpcWriter(std::function<void(const Message*)> start) : start_{std::move(start)} {}

  std::function<void(const Message*)> start_;  // with no message, it sends the metadata
  std::atomic<State> state_{State::idle};
  Semaphore room_{1};  // its holder has the rest, and passes it to gRPC
  Message message_;
  bool has_begun_ = false;
  std::error_code failure_;
};

namespace detail {

// These two add a direction to a `Call`, which is one of gRPC's reactors. A reaction may run on any
// thread, even inside a fiber's call of gRPC, so none may wait or give way.

template <class Call, class Message>
class GrpcReading : public Call {
 public:
  using Call::Call;

  // Once the call is done, when no read may be started.
  void close_reader() noexcept {
    if (!reader.end_) reader.end_ = std::make_error_code(std::errc::operation_canceled);
  }

  GrpcReader<Message> reader{[this](Message& message) { this->StartRead(&message); }};

  void OnReadDone(bool ok) override {
    if (!ok && has_lost_mark(reader.message_)) {
      reader.end_ = std::make_error_code(std::errc::bad_message);
      this->note_bad_message();
    } else if (!ok) {
      reader.end_ = this->note_end_of_reading();
    }
    reader.arrival_.set();
  }
};

template <class Call, class Message>
class GrpcWriting : public Call {
 public:
  using Call::Call;

  // Has `end_output` called once gRPC has taken the last message. That may destroy this.
  void close_writer() {
    if (writer.state_.exchange(State::closed) == State::idle) this->end_output();
  }

  GrpcWriter<Message> writer{[this](const Message* message) {
    if (message != nullptr) return this->StartWrite(message);
    this->send_metadata();
  }};

  void OnWriteDone(bool ok) override {
    if (!ok) writer.failure_ = this->note_failed_write();
    State busy = State::busy;
    if (!writer.state_.compare_exchange_strong(busy, State::idle)) this->end_output();
    writer.room_.release();
  }

 private:
  using State = GrpcWriter<Message>::State;
};

}  // namespace detail
}  // namespace hearth
