/// @file
/// Between gRPC's statuses and hearth's errors.
#pragma once

#include <grpcpp/support/status.h>

#include <hearth/detail/scope_state.hpp>
#include <stdexcept>
#include <system_error>
#include <utility>

namespace hearth {

/// The status for an error of hearth's: `DEADLINE_EXCEEDED`, `CANCELLED`, `RESOURCE_EXHAUSTED` for
/// an Admission's refusal, `INTERNAL` for a message that could not be parsed, and otherwise
/// `UNKNOWN` with the error's text. It is `OK` for no error.
[[nodiscard]] inline grpc::Status grpc_status(std::error_code error) {
  if (!error) return grpc::Status::OK;
  if (error == std::errc::timed_out) return {grpc::DEADLINE_EXCEEDED, "Deadline Exceeded"};
  if (error == std::errc::operation_canceled) return {grpc::CANCELLED, "Cancelled"};
  if (error == std::errc::resource_unavailable_try_again)
    return {grpc::RESOURCE_EXHAUSTED, "The server is overloaded"};
  if (error == std::errc::bad_message) return {grpc::INTERNAL, "A message could not be parsed"};
  return {grpc::UNKNOWN, error.message()};
}

/// What Scope::join() throws if a child has returned a status other than `OK`. If it leaves a
/// handler, that status is the call's.
class GrpcError : public std::runtime_error {
 public:
  /// `status` is not `OK`.
  explicit GrpcError(grpc::Status status)
      : std::runtime_error{status.error_message()}, status_{std::move(status)} {}

  /// The status, with its code and its details.
  [[nodiscard]] const grpc::Status& status() const noexcept { return status_; }

 private:
  grpc::Status status_;
};

template <>
struct detail::ChildCheck<grpc::Status> {
  static void check(const grpc::Status& status) {
    if (status.ok()) return;
    const std::errc likeness = status.error_code() == grpc::CANCELLED
                                   ? std::errc::operation_canceled
                                   : std::errc::io_error;
    fail_as_child(std::make_error_code(likeness), GrpcError{status});
  }
};

}  // namespace hearth
