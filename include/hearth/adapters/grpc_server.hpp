/// @file
/// gRPC handlers that run on fibers.
#pragma once

#include <grpcpp/server_context.h>
#include <grpcpp/support/server_callback.h>

#include <atomic>
#include <concepts>
#include <exception>
#include <functional>
#include <hearth/adapters/grpc_stream.hpp>
#include <hearth/admission.hpp>
#include <hearth/callback.hpp>
#include <hearth/detail/failure.hpp>
#include <hearth/detail/inheritance.hpp>
#include <hearth/runtime.hpp>
#include <memory>
#include <optional>
#include <system_error>
#include <type_traits>
#include <utility>

namespace hearth {

/// Settings for GrpcHandlers.
struct GrpcOptions {
  /// An Admission to share with other services, which must outlive the calls. By default the
  /// handlers have one of their own, named "grpc".
  Admission* admission = nullptr;

  /// Whether the Admission is asked about each unary call, which it judges by the client's
  /// deadline. A refused call's handler does not run, and its status is `RESOURCE_EXHAUSTED`. The
  /// length of a stream says nothing about load, so its handler should ask for each message.
  bool refuse_when_overloaded = true;

  /// Receives each exception that a handler throws, but for a GrpcError, and the errors of the
  /// call's own deadline or cancellation. It may be called on several fibers and threads at once,
  /// and must not throw. By default each is printed on standard error, in one line.
  std::function<void(std::exception_ptr)> on_error{};
};

namespace detail {

inline grpc::Status grpc_overloaded() {
  return grpc_status(std::make_error_code(std::errc::resource_unavailable_try_again));
}

// The server's side of a call. It deletes itself when gRPC has done with it, which may be inside
// end_output(), on the handler's own fiber.
template <class Reactor>
class GrpcServerCall : public Reactor {
 public:
  explicit GrpcServerCall(grpc::CallbackServerContext& own) noexcept : context{own} {}

  void end_output() {
    if (has_bad_message_) status = grpc_status(std::make_error_code(std::errc::bad_message));
    this->Finish(std::move(status));
  }

  void OnCancel() override { task.cancel(); }

  void OnDone() override {
    if (Fiber* fiber = TaskFactory::fiber_of(task))
      excuse_task(*fiber);  // it may have had no stack
    task.detach();
    delete this;
  }

  grpc::CallbackServerContext& context;
  Task<void> task;                          // set before gRPC is given the reactor
  grpc::Status status = grpc_overloaded();  // which stands if the handler can have no fiber

 protected:
  void send_metadata() { this->StartSendInitialMetadata(); }

  // OnCancel() may come later, and by then the handler could have acted on a part of the stream.
  std::error_code note_end_of_reading() {
    return context.IsCancelled() ? note_failed_write() : make_error_code(Errc::end_of_stream);
  }

  std::error_code note_failed_write() {
    task.cancel();
    return std::make_error_code(std::errc::operation_canceled);
  }

  void note_bad_message() {
    has_bad_message_ = true;
    task.cancel();
  }

 private:
  std::atomic<bool> has_bad_message_{false};
};

// From this on the server may shut down, so nothing of the service's may be left to touch.
struct FinishGrpcCall {
  template <class Call>
  void operator()(Call* call) const {
    if constexpr (requires { call->close_writer(); }) {
      call->close_writer();
    } else {
      call->end_output();
    }
  }
};

// A fiber's callable. Whether or not it runs, it drops the handler and then finishes the call.
template <class Call, class Handler>
struct GrpcJob {
  void operator()() { call->status = handler(*call); }

  std::unique_ptr<Call, FinishGrpcCall> call;
  Handler handler;
};

template <class Handler, class... Arguments>
concept GrpcHandler = std::move_constructible<Handler> &&
                      std::same_as<std::invoke_result_t<Handler&, Arguments...>, grpc::Status>;

}  // namespace detail

/// Runs the methods of a generated `CallbackService` on fibers. Each member takes a method's own
/// arguments and a handler, and returns what that method must return.
///
///     grpc::ServerUnaryReactor* Pass(grpc::CallbackServerContext* context, const Note* request,
///                                    Note* reply) override {
///       return handlers_.unary(context, request, reply, [](const Note& in, Note& out) {
///         out = in;
///         return grpc::Status::OK;
///       });
///     }
///
/// The handler runs after the method has returned, so it must capture `context` by value. It has
/// the client's deadline as its Deadline, and is cancelled when the client gives up. If it has a
/// stream and was so interrupted, that replaces its `OK`, so that a client cannot take a part for
/// the whole. An exception that goes to GrpcOptions::on_error gives `UNKNOWN`, without its text.
/// A handler that throws only because its call timed out or was cancelled, as value() then does,
/// gives `DEADLINE_EXCEEDED` or `CANCELLED`, and nothing is reported.
///
/// `grpc::Server::Shutdown` waits for the handlers, and must come before this object or the runtime
/// is destroyed. On a fiber, call that inside blocking().
class GrpcHandlers {
 public:
  /// The handlers will run on `runtime`.
  explicit GrpcHandlers(Runtime& runtime, GrpcOptions options = {})
      : runtime_{runtime}, options_{std::move(options)} {
    if (options_.refuse_when_overloaded && options_.admission == nullptr)
      options_.admission = &own_admission_.emplace(AdmissionOptions{.name = "grpc"});
  }

  /// One request, and one reply.
  template <class Request, class Reply, detail::GrpcHandler<const Request&, Reply&> Handler>
  [[nodiscard]] grpc::ServerUnaryReactor* unary(grpc::CallbackServerContext* context,
                                                const Request* request, Reply* reply,
                                                Handler handler) {
    return start<detail::GrpcServerCall<grpc::ServerUnaryReactor>>(
        *context, [=, this, handler = std::move(handler)](auto& /*call*/) mutable {
          if (!options_.refuse_when_overloaded) return std::invoke(handler, *request, *reply);
          const Result<Admission::Ticket> ticket = options_.admission->enter();
          return ticket ? std::invoke(handler, *request, *reply) : grpc_status(ticket.error());
        });
  }

  /// One request, and a stream of replies. Name their type, as in `server_stream<Note>`.
  template <class Reply, class Request,
            detail::GrpcHandler<const Request&, GrpcWriter<Reply>&> Handler>
  [[nodiscard]] grpc::ServerWriteReactor<Reply>* server_stream(grpc::CallbackServerContext* context,
                                                               const Request* request,
                                                               Handler handler) {
    using Call = detail::GrpcServerCall<grpc::ServerWriteReactor<Reply>>;
    return start<detail::GrpcWriting<Call, Reply>>(
        *context, [=, handler = std::move(handler)](auto& call) mutable {
          return if_whole(std::invoke(handler, *request, call.writer));
        });
  }

  /// A stream of requests, whose type must be named, and one reply.
  template <class Request, class Reply, detail::GrpcHandler<GrpcReader<Request>&, Reply&> Handler>
  [[nodiscard]] grpc::ServerReadReactor<Request>* client_stream(
      grpc::CallbackServerContext* context, Reply* reply, Handler handler) {
    using Call = detail::GrpcServerCall<grpc::ServerReadReactor<Request>>;
    return start<detail::GrpcReading<Call, Request>>(
        *context, [=, handler = std::move(handler)](auto& call) mutable {
          return if_whole(std::invoke(handler, call.reader, *reply));
        });
  }

  /// A stream each way. Name both types. One fiber may read while another writes.
  template <class Request, class Reply,
            detail::GrpcHandler<GrpcReader<Request>&, GrpcWriter<Reply>&> Handler>
  [[nodiscard]] grpc::ServerBidiReactor<Request, Reply>* bidi_stream(
      grpc::CallbackServerContext* context, Handler handler) {
    using Call = detail::GrpcServerCall<grpc::ServerBidiReactor<Request, Reply>>;
    return start<detail::GrpcWriting<detail::GrpcReading<Call, Request>, Reply>>(
        *context, [handler = std::move(handler)](auto& call) mutable {
          return if_whole(std::invoke(handler, call.reader, call.writer));
        });
  }

 private:
  static grpc::Status if_whole(grpc::Status status) {
    return status.ok() ? grpc_status(detail::pending_interruption()) : std::move(status);
  }

  template <class Call, class Body>
  Call* start(grpc::CallbackServerContext& context, Body body) {
    auto handler = [this, body = std::move(body)](Call& call) mutable { return serve(call, body); };
    auto* call = new Call{context};
    try {
      detail::GrpcJob<Call, decltype(handler)> job{{call, {}}, std::move(handler)};
      // gRPC may call a method inside another fiber's call, whose values are not this one's.
      const detail::InheritanceGuard none{{}};
      call->task = runtime_.spawn(std::move(job));
    } catch (const std::exception&) {
      report(std::current_exception());
    }
    return call;
  }

  template <class Call, class Body>
  grpc::Status serve(Call& call, Body& body) {
    std::optional<Deadline> limit;
    if (const auto time = call.context.deadline(); time != decltype(time)::max())
      limit.emplace(time);
    if (const std::error_code error = detail::pending_interruption()) return grpc_status(error);
    try {
      return body(call);
    } catch (const GrpcError& error) {
      return error.status();
    } catch (const std::system_error& error) {
      const std::error_code interruption = detail::pending_interruption();
      const bool is_its_echo =
          error.code() == std::errc::timed_out || error.code() == std::errc::operation_canceled;
      if (interruption && is_its_echo) return grpc_status(interruption);
      report(std::current_exception());
    } catch (...) {
      report(std::current_exception());
    }
    return {grpc::UNKNOWN, "The handler failed"};
  }

  void report(std::exception_ptr exception) const noexcept {
    if (options_.on_error) return options_.on_error(std::move(exception));
    detail::print_failure("a gRPC handler", exception);
  }

  Runtime& runtime_;
  GrpcOptions options_;
  std::optional<Admission> own_admission_;
};

}  // namespace hearth
