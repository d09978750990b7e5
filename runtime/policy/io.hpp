// When to ask the kernel which descriptors are ready, which takes a system call, and for how many.
#pragma once

#include <algorithm>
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

// What a fiber that is about to send finds on its worker.
struct SendOutlook {
  // For how long a batch gathers. Half of the wait that requests have had already shows little.
  [[nodiscard]] constexpr Duration window() const noexcept {
    return std::clamp(mean_run * static_cast<Duration::rep>(waiting) / 2,
                      tuning::shortest_send_window, tuning::longest_send_window);
  }

  std::size_t waiting;  // fibers
  Duration mean_run;
  bool has_batch = false;
};

// Whether a fiber leaves a send to the next poll. That makes many in one system call, and so close
// together that their receiver is woken once. The price is another turn in the queue. An answer
// pays none, since its fiber would next have waited for a request, and then for its turn. But
// beside long runs a series of writes would advance by one in each turn, so after a wait that was
// not spent on others' sends, only answers go with others for a while.
class SendRecord {
 public:
  constexpr void note_input() noexcept { has_input_ = true; }

  // For each send.
  constexpr bool goes_with_others(const SendOutlook& outlook) noexcept {
    const bool is_answer = has_input_;
    has_input_ = false;
    if (!outlook.has_batch && outlook.waiting == 0) return false;
    const bool is_sure_to_pay =
        outlook.has_batch ? is_answer || outlook.mean_run < short_run
                          : is_answer && tuning::least_batch * outlook.mean_run < outlook.window();
    if (is_sure_to_pay || lone_sends_ == 0) return true;
    --lone_sends_;
    return false;
  }

  constexpr void note_batch(unsigned size, Duration waited) noexcept {
    const bool paid = size > 1 && waited < 2 * size * short_run;
    lone_sends_ = paid ? 0 : tuning::lone_sends;
  }

 private:
  static constexpr Duration short_run = tuning::shortest_send_window / tuning::least_batch;

  std::uint8_t lone_sends_ : 7 = 0;
  bool has_input_ : 1 = false;  // since its last send
};

}  // namespace hearth::detail::policy
