/// @file
/// gRPC calls that suspend their fiber, or block a plain thread.
///
/// A method is named as in `&Relay::Stub::async::Pass`. A call gets the Deadline that is in force
/// when it begins, unless its context has an earlier one. No function or destructor here returns
/// while gRPC can still touch the call's arguments.
#pragma once

#include <grpcpp/client_context.h>
#include <grpcpp/support/client_callback.h>

#include <atomic>
#include <chrono>
#include <functional>
#include <hearth/adapters/grpc_stream.hpp>
#include <hearth/callback.hpp>
#include <hearth/deadline.hpp>
#include <hearth/detail/spin_lock.hpp>
#include <memory>
#include <mutex>
#include <utility>

namespace hearth {

namespace detail {

inline void pass_deadline_to(grpc::ClientContext& context) {
  const auto now = std::chrono::system_clock::now();
  if (const auto left = Deadline::time_left(); left && *left < context.deadline() - now)
    context.set_deadline(now + std::chrono::ceil<std::chrono::system_clock::duration>(*left));
}

// hearth's timer and gRPC's fall due together, and the status must not depend on which is first.
inline grpc::Status with_cause(grpc::Status status) {
  if (status.error_code() != grpc::CANCELLED || pending_interruption() != std::errc::timed_out)
    return status;
  return grpc_status(std::make_error_code(std::errc::timed_out));
}

// The client's side of a stream. It keeps a hold on the call, since operations are started from
// outside its reactions.
template <class Reactor>
class GrpcClientCall : public Reactor {
 public:
  explicit GrpcClientCall(grpc::ClientContext& context) : context_{context} {
    pass_deadline_to(context);
  }

  // Once a stub has been given this reactor.
  void start() {
    this->AddHold();
    this->StartCall();
  }

  grpc::Status finish() {
    if (std::exchange(is_held_, false)) this->RemoveHold();
    if (!done_.wait()) abandon();
    return with_cause(status_);
  }

  void cancel() { context_.TryCancel(); }

  void abandon() noexcept {
    if (done_.is_set()) return;
    cancel();
    if (std::exchange(is_held_, false)) this->RemoveHold();
    const Shield shield;
    static_cast<void>(done_.wait());
  }

  void OnDone(const grpc::Status& status) override {
    status_ = status;
    done_.set();
  }

 protected:
  static void send_metadata() noexcept {}  // a client's goes as its call begins
  static std::error_code note_end_of_reading() noexcept { return Errc::end_of_stream; }
  static std::error_code note_failed_write() noexcept {
    return std::make_error_code(std::errc::broken_pipe);
  }
  void note_bad_message() { cancel(); }
  void end_output() { this->StartWritesDone(); }

 private:
  grpc::ClientContext& context_;
  bool is_held_ = true;
  grpc::Status status_;
  Event done_;
};

// A server must not take a stream that lacks its last message for a whole one.
template <class Call, class Message>
class GrpcClientWriting : public GrpcWriting<Call, Message> {
 public:
  using GrpcWriting<Call, Message>::GrpcWriting;

  Result<void> write(Message message) {
    const Result<void> written = this->writer.write(std::move(message));
    is_cut_short_ = !written && written.error() != std::errc::broken_pipe;
    return written;
  }

  void close() {
    if (is_cut_short_ || pending_interruption()) this->cancel();
    this->close_writer();
  }

 private:
  std::atomic<bool> is_cut_short_{false};
};

// gRPC's status is OK once it has delivered every message, even one whose reader had left.
template <class Call, class Message>
class GrpcClientReading : public GrpcReading<Call, Message> {
 public:
  using GrpcReading<Call, Message>::GrpcReading;

  Result<Message> read() {
    Result<Message> message = this->reader.read();
    const std::lock_guard lock{lock_};
    if (outcome_ != Errc::end_of_stream && outcome_ != std::errc::bad_message)
      outcome_ = message.error();
    return message;
  }

  // The status comes only after the last message.
  grpc::Status drain_and_finish() {
    while (!outcome_) static_cast<void>(read());
    const bool is_whole = outcome_ == Errc::end_of_stream;
    if (!is_whole) this->cancel();
    const grpc::Status status = this->finish();
    this->close_reader();
    const bool hides_cause = status.ok() || status.error_code() == grpc::CANCELLED;
    return !is_whole && hides_cause ? grpc_status(outcome_) : status;
  }

 private:
  SpinLock lock_;
  std::error_code outcome_;  // of the latest read
};

}  // namespace detail

/// Makes a unary call. If the caller is cancelled, so is the call.
///
///     grpc::Status status = hearth::call_grpc(*stub, &Relay::Stub::async::Pass, request, reply);
template <class Stub, class Methods, class Request, class Reply>
[[nodiscard]] grpc::Status call_grpc(Stub& stub,
                                     void (Methods::*method)(grpc::ClientContext*, const Request*,
                                                             Reply*,
                                                             std::function<void(grpc::Status)>),
                                     grpc::ClientContext& context, const Request& request,
                                     Reply& reply) {
  detail::pass_deadline_to(context);
  Result<grpc::Status> outcome = wait_for_callback<grpc::Status>(
      [&](Promise<grpc::Status> done) {
        std::invoke(
            method, stub.async(), &context, &request, &reply,
            [done = std::move(done)](grpc::Status status) { done.set_value(std::move(status)); });
      },
      [&] { context.TryCancel(); });
  return outcome ? detail::with_cause(std::move(*outcome)) : grpc_status(outcome.error());
}

/// The same, with a context of its own.
template <class Stub, class Methods, class Request, class Reply>
[[nodiscard]] grpc::Status call_grpc(Stub& stub,
                                     void (Methods::*method)(grpc::ClientContext*, const Request*,
                                                             Reply*,
                                                             std::function<void(grpc::Status)>),
                                     const Request& request, Reply& reply) {
  grpc::ClientContext context;
  return call_grpc(stub, method, context, request, reply);
}

/// A call whose server sends a stream. The context must outlive it.
///
///     hearth::GrpcClientReader words{*stub, &Relay::Stub::async::Split, context, request};
///     while (const hearth::Result<Note> word = words.read()) use(*word);
///     const grpc::Status status = words.finish();
template <class Reply>
class GrpcClientReader {
 public:
  /// Begins the call.
  template <class Stub, class Methods, class Request>
  GrpcClientReader(Stub& stub,
                   void (Methods::*method)(grpc::ClientContext*, const Request*,
                                           grpc::ClientReadReactor<Reply>*),
                   grpc::ClientContext& context, Request request)
      : call_{context} {
    const auto kept = std::make_shared<const Request>(std::move(request));
    request_ = kept;
    std::invoke(method, stub.async(), &context, kept.get(), &call_);
    call_.start();
  }
  GrpcClientReader(const GrpcClientReader&) = delete;
  GrpcClientReader& operator=(const GrpcClientReader&) = delete;

  /// Cancels the call unless it has been finished, and waits for its end.
  ~GrpcClientReader() { call_.abandon(); }

  /// As GrpcReader::read(). Only finish() tells whether the stream was whole.
  [[nodiscard]] Result<Reply> read() { return call_.read(); }

  /// Drops what is unread, and waits for the status. If a deadline or a cancellation ended the last
  /// read, or keeps it from reading to the end, the call fails. No other member may be under way.
  [[nodiscard]] grpc::Status finish() { return call_.drain_and_finish(); }

 private:
  std::shared_ptr<const void> request_;  // gRPC may serialise it later
  detail::GrpcClientReading<detail::GrpcClientCall<grpc::ClientReadReactor<Reply>>, Reply> call_;
};

/// A call whose client sends a stream. The context and the reply must outlive it.
template <class Request>
class GrpcClientWriter {
 public:
  /// Begins the call.
  template <class Stub, class Methods, class Reply>
  GrpcClientWriter(Stub& stub,
                   void (Methods::*method)(grpc::ClientContext*, Reply*,
                                           grpc::ClientWriteReactor<Request>*),
                   grpc::ClientContext& context, Reply& reply)
      : call_{context} {
    std::invoke(method, stub.async(), &context, &reply, &call_);
    call_.start();
  }
  GrpcClientWriter(const GrpcClientWriter&) = delete;
  GrpcClientWriter& operator=(const GrpcClientWriter&) = delete;

  /// Cancels the call unless it has been finished, and waits for its end.
  ~GrpcClientWriter() { call_.abandon(); }

  /// As GrpcWriter::write().
  Result<void> write(Request request) { return call_.write(std::move(request)); }

  /// Ends the stream, and waits for the reply and the status. If a deadline or a cancellation
  /// holds, or ended the last write, it cancels the call. No other member may be under way.
  [[nodiscard]] grpc::Status finish() {
    call_.close();
    return call_.finish();
  }

 private:
  detail::GrpcClientWriting<detail::GrpcClientCall<grpc::ClientWriteReactor<Request>>, Request>
      call_;
};

/// A call with a stream each way. One fiber may read while another writes. The context must outlive
/// it.
template <class Request, class Reply>
class GrpcClientReaderWriter {
 public:
  /// Begins the call.
  template <class Stub, class Methods>
  GrpcClientReaderWriter(Stub& stub,
                         void (Methods::*method)(grpc::ClientContext*,
                                                 grpc::ClientBidiReactor<Request, Reply>*),
                         grpc::ClientContext& context)
      : call_{context} {
    std::invoke(method, stub.async(), &context, &call_);
    call_.start();
  }
  GrpcClientReaderWriter(const GrpcClientReaderWriter&) = delete;
  GrpcClientReaderWriter& operator=(const GrpcClientReaderWriter&) = delete;

  /// Cancels the call unless it has been finished, and waits for its end.
  ~GrpcClientReaderWriter() { call_.abandon(); }

  /// As GrpcReader::read(). Only finish() tells whether the stream was whole.
  [[nodiscard]] Result<Reply> read() { return call_.read(); }

  /// As GrpcWriter::write().
  Result<void> write(Request request) { return call_.write(std::move(request)); }

  /// Tells the server that no more will be written. It does not wait, and reads go on. If a
  /// deadline or a cancellation holds, or ended the last write, it cancels the call instead.
  void writes_done() { call_.close(); }

  /// Does writes_done(), and then as GrpcClientReader::finish().
  [[nodiscard]] grpc::Status finish() {
    writes_done();
    return call_.drain_and_finish();
  }

 private:
  using Call = detail::GrpcClientCall<grpc::ClientBidiReactor<Request, Reply>>;

  detail::GrpcClientWriting<detail::GrpcClientReading<Call, Reply>, Request> call_;
};

}  // namespace hearth
