// The epoll sets that watch one descriptor.
//
// Each direction is in one set: that of the worker on which a fiber last waited in it. So its
// events fall due where that fiber's data is, and follow when it moves.
#pragma once

#include <array>
#include <memory>

#include "io/backend/epoll_set.hpp"
#include "topology/ids.hpp"

namespace hearth::detail {

enum class Direction : std::uint8_t { read, write };

inline constexpr std::array both_directions{Direction::read, Direction::write};

// What epoll reports unasked.
inline constexpr std::uint32_t broken_events = EPOLLHUP | EPOLLERR;
inline constexpr std::uint32_t input_events = EPOLLIN | EPOLLRDNORM;
inline constexpr std::array<std::uint32_t, 2> epoll_events_for{
    input_events | EPOLLRDBAND | EPOLLPRI | EPOLLRDHUP, EPOLLOUT | EPOLLWRNORM | EPOLLWRBAND};

class Subscription {
 public:
  [[nodiscard]] bool is_in(Direction direction, const EpollSet* set) const noexcept {
    return addresses_[index(direction)] == set;
  }

  [[nodiscard]] bool is_anywhere() const noexcept {
    return addresses_[0] != nullptr || addresses_[1] != nullptr;
  }

  // Even if the direction is in that set already, the set then reports what is ready. After a
  // failure the direction is in none.
  IoResult join(Direction direction, const std::shared_ptr<EpollSet>& set, int fd,
                Edges& edges) noexcept {
    const unsigned own = index(direction);
    if (!is_in(direction, set.get())) leave(direction, fd, edges);
    const std::uint32_t before = events_in(*set);
    const IoResult result = set->change(fd, &edges, before, before | epoll_events_for[own]);
    if (result < 0) {
      leave(direction, fd, edges);
    } else {
      sets_[own] = set;
      addresses_[own] = set.get();
    }
    return result;
  }

  void leave(Direction direction, int fd, Edges& edges) noexcept {
    const unsigned own = index(direction);
    addresses_[own] = nullptr;
    if (const std::shared_ptr<EpollSet> set = std::exchange(sets_[own], {}).lock())
      set->change(fd, &edges, events_in(*set) | epoll_events_for[own], events_in(*set));
  }

 private:
  [[nodiscard]] std::uint32_t events_in(const EpollSet& set) const noexcept {
    return (addresses_[0] == &set ? epoll_events_for[0] : 0) |
           (addresses_[1] == &set ? epoll_events_for[1] : 0);
  }

  // A set ends with its runtime. It is made by make_shared, so no other takes its address while a
  // weak pointer is left.
  std::array<const EpollSet*, 2> addresses_{};
  std::array<std::weak_ptr<EpollSet>, 2> sets_;
};

}  // namespace hearth::detail
