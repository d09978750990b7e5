// When to ask the kernel which descriptors are ready, which takes a system call, and for how many.
#pragma once

#include <cstddef>
#include <cstdint>

#include "policy/tuning.hpp"

namespace hearth::detail::policy {

enum class Effort : std::uint8_t {
  swamped,   // the fibers that the last poll woke have yet to run
  thrifty,   // other fibers are ready to run
  thorough,  // there is nothing better to do
};

// `ahead` is how far from the front of the queue the last of those fibers is.
constexpr Effort effort_while_busy(std::size_t ahead) noexcept {
  return ahead >= tuning::swamped_queue ? Effort::swamped : Effort::thrifty;
}

// `horizon` is when the worker expects its next chance.
constexpr bool must_poll(Effort effort, Instant asked_at, Instant horizon) noexcept {
  return effort == Effort::thorough || horizon - asked_at >= tuning::busy_poll_period;
}

// How many ready descriptors a poll takes, besides the urgent ones. The rest are best left in the
// kernel until their turn is near, so that what a poll touches for a fiber is still cached when
// that runs. If the queue is slow, though, they must get their share of it.
constexpr unsigned poll_size(Effort effort, Duration since_any_were_taken) noexcept {
  if (effort != Effort::swamped) return tuning::poll_batch;
  return since_any_were_taken < tuning::backlog_limit ? 0 : tuning::overdue_poll_batch;
}

// For a worker other than the descriptors' own.
constexpr bool may_help_poll(Instant asked_at, Instant now) noexcept {
  return now - asked_at >= tuning::takeover_period;
}

// Whether a fiber leaves a send to the next poll, when others are about to run. That makes many in
// one system call, and so close together that their receiver is woken once. It pays if the wait
// goes on fibers that send too. Beside long runs, a series of writes would instead advance by one
// in each turn of the queue, so a fiber whose wait did not pay starts no batch for a while.
class SendRecord {
 public:
  // On a worker whose runs are short, an answer to new input is likely to be one of many.
  constexpr bool starts_batch(bool follows_input, Duration mean_run) noexcept {
    if (lone_sends_ == 0 || (follows_input && mean_run < tuning::batching_run)) return true;
    --lone_sends_;
    return false;
  }

  constexpr void note_batch(unsigned size, Duration waited) noexcept {
    const bool paid = size > 1 && waited < 2 * size * tuning::batching_run;
    lone_sends_ = paid ? 0 : tuning::lone_sends;
  }

 private:
  std::uint8_t lone_sends_ = 0;
};

}  // namespace hearth::detail::policy
