// When to ask the kernel which descriptors are ready, which takes a system call, and for how many.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "policy/tuning.hpp"

namespace hearth::detail::policy {

enum class Effort : std::uint8_t {
  thrifty,   // other fibers are ready to run
  thorough,  // there is nothing better to do
};

// `horizon` is when the worker expects its next chance.
constexpr bool is_poll_due(Instant asked_at, Instant horizon) noexcept {
  return horizon - asked_at >= tuning::poll_period;
}

// For a worker other than the descriptors' own.
constexpr bool may_help_poll(Instant asked_at, Instant now) noexcept {
  return now - asked_at >= tuning::least_patience;
}

// What a fiber that is about to send finds on its worker.
struct QueueAtSend {
  // For how long a batch gathers. Half of the wait that requests have had already shows little.
  [[nodiscard]] constexpr Duration window() const noexcept {
    return std::clamp(mean_run * static_cast<Duration::rep>(waiting) / 2, tuning::poll_period,
                      tuning::longest_send_window);
  }

  std::size_t waiting;  // fibers
  Duration mean_run;
  bool has_batch = false;
};

// Whether a fiber leaves a send to a batch. That makes many in one system call, and so close
// together that their receiver is woken once. The price is another turn in the queue. An answer
// pays none, since its fiber would next have waited for a request, and then for its turn. But
// beside long runs a series of writes would advance by one in each turn, so after a wait that was
// not spent on others' sends, only answers go with others for a while.
class SendRecord {
 public:
  constexpr void note_input() noexcept { has_input_ = true; }

  // At the end of a call that writes. Returns whether it was an answer. That call does not give
  // way, since its fiber is most likely about to wait, and would then take another turn only to do
  // so.
  constexpr bool end_output() noexcept {
    const bool was_answer = has_input_;
    has_input_ = false;
    return was_answer;
  }

  // For each send.
  constexpr bool goes_with_others(const QueueAtSend& queue) noexcept {
    // A batch gathers while half of the queue runs, and a few sends go sooner by themselves.
    if (!queue.has_batch && queue.waiting / 2 < tuning::least_batch) return false;
    const bool is_sure_to_pay =
        queue.has_batch ? has_input_ || queue.mean_run < short_run
                        : has_input_ && tuning::least_batch * queue.mean_run < queue.window();
    if (is_sure_to_pay || lone_sends_ == 0) return true;
    --lone_sends_;
    return false;
  }

  constexpr void note_batch(unsigned size, Duration waited) noexcept {
    const bool paid = size > 1 && waited < 2 * size * short_run;
    lone_sends_ = paid ? 0 : tuning::long_memory;
  }

 private:
  static constexpr Duration short_run = tuning::poll_period / tuning::least_batch;

  std::uint8_t lone_sends_ : 7 = 0;
  bool has_input_ : 1 = false;  // since it last wrote
};

}  // namespace hearth::detail::policy
