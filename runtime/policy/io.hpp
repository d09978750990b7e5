// When to ask the kernel which descriptors are ready, which takes a system call, and for how many.
#pragma once

#include <algorithm>
#include <array>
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

// Whether a connection's write may wait for its next, so that the two share a packet. That spares
// most of its cost, and a wake of the receiver. A train is a series of writes in quick succession,
// such as a header and a body, or the answers to pipelined requests. The write that is likely to
// end one waits for nothing.
class TrainRecord {
 public:
  // `has_waited` tells whether the connection has run out of input since the write before.
  template <class Clock>
  constexpr bool expects_another(bool has_waited, Clock now) noexcept {
    if (has_waited || now() - written_at_ > tuning::train_gap)
      lengths_ = {0, lengths_[0], lengths_[1]};
    const unsigned position = lengths_[0] + 1U;
    lengths_[0] = static_cast<std::uint8_t>(std::min<unsigned>(position, UINT8_MAX));
    return position < std::min(lengths_[1], lengths_[2]) ||
           (position >= tuning::long_train && position != lengths_[1]);
  }

  constexpr void note_written(Instant now) noexcept { written_at_ = now; }

 private:
  Instant written_at_;
  std::array<std::uint8_t, 3> lengths_{};  // of the present train so far, and of those before it
};

}  // namespace hearth::detail::policy
