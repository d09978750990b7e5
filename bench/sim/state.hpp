// The simulated runtime's fibers and workers, and the state that they share.
#pragma once

#include <deque>
#include <optional>
#include <queue>
#include <vector>

#include "policy/group.hpp"
#include "policy/reservation.hpp"
#include "policy/spin.hpp"
#include "policy/steal.hpp"
#include "sim/program.hpp"

namespace bench::sim {

namespace detail = hearth::detail;
namespace policy = detail::policy;
namespace tuning = detail::tuning;
using detail::LlcId;
using detail::Mask;
using detail::never;
using detail::no_llc;
using detail::no_worker;
using detail::ShardId;

struct Group {
  policy::GroupRecord record;
  LlcId preferred = no_llc;
  Instant reviewed_at{};
};

struct Fiber {
  Program program;
  policy::FiberKey key;
  Group* group = nullptr;
  policy::FiberRecord record{};
  Instant due{};
  Instant stopped_at{};
  Duration patience{};
  // For checking the promise on waiting: of its current wait.
  Instant runnable_since{};
  WorkerId waited_on{};
  Duration longest_patience{};
  bool must_retry = false;  // its current action blocked
  bool was_woken = false;
  bool waits_out_window = false;
};

struct Waiting {
  Fiber* fiber;
  policy::Offer offer;
};

struct FallsDueLater {
  bool operator()(const Waiting& a, const Waiting& b) const noexcept {
    return std::pair{a.offer.due, a.fiber->key} > std::pair{b.offer.due, b.fiber->key};
  }
};

// A cache line of shared state.
struct Line {
  std::uint64_t version = 0;  // unique among all lines
  WorkerId writer = no_worker;
  bool shared = false;  // read by another since it was written
};

// A bitmap whose latest change takes time to be seen.
struct Bitmap {
  void set(Mask next, Instant now) noexcept {
    before = std::exchange(value, next);
    changed_at = now;
  }

  Mask value = 0;
  Mask before = 0;
  Instant changed_at{};
};

struct Shard {
  Line line;
  Bitmap idle;
  Bitmap reserved;
  Bitmap expectant;
  Mask spinning = 0;
  Mask running = 0;
  Mask exposed = 0;  // workers that may have something to steal
};

struct Worker {
  enum class State : std::uint8_t { busy, spinning, parked, waking };

  [[nodiscard]] std::size_t waiting() const noexcept {
    return queue.size() + (next ? 1 : 0) + inbound;
  }
  [[nodiscard]] Instant next_timer() const noexcept {
    return timers.empty() ? never : timers.top().offer.due;
  }

  WorkerId id{};
  State state = State::parked;
  std::uint32_t epoch = 0;  // of its one valid idle event
  Instant idle_event_at = never;
  Duration owed{};  // overhead incurred, and not yet spent

  Fiber* running = nullptr;
  bool vacant = true;
  WorkerId came_from = no_worker;
  Instant run_began;
  Instant first_wake = never;
  Instant queue_served_at;

  std::optional<Waiting> next;
  std::deque<Waiting> queue;
  std::size_t inbound = 0;  // fibers on their way here
  std::priority_queue<Waiting, std::vector<Waiting>, FallsDueLater> timers;
  std::vector<Fiber*> completions;

  // What the live runtime publishes, and the lines that it is on.
  Instant run_should_end;
  Instant polled_at;
  Duration mean_run{};
  policy::Load load = 0;
  Instant load_measured_at;
  Instant idle_since;
  policy::ReservationBook book;
  Line status_line;
  Line reservation_line;
  Line inbox_line;
  std::array<std::uint64_t, 128> lines_held{};  // versions, direct-mapped

  policy::LoadMeter load_meter;
  policy::SpinRecord spin;
  Duration expected_return{};
  Instant spin_until;
  Instant parked_at;
  Instant balance_at;
  WorkerId tip = no_worker;
  unsigned look_round = 0;
  unsigned balance_round = 0;
  bool has_parked = true;
  bool may_follow_lead = false;
  bool balance_is_due = false;
};

}  // namespace bench::sim
