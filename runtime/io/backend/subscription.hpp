// The epoll sets that watch one descriptor.
//
// Each direction is in one set: that of the worker on which a fiber last waited in it. So its
// events fall due where that fiber's data is, and follow when it moves.
#pragma once

#include <array>
#include <memory>

#include "io/backend/edges.hpp"
#include "io/backend/epoll_set.hpp"
#include "topology/ids.hpp"

namespace hearth::detail {

inline constexpr std::array<std::uint32_t, 2> epoll_events_for{EPOLLIN | EPOLLRDHUP, EPOLLOUT};

class Subscription {
 public:
  // It may be asked while the other direction moves.
  [[nodiscard]] bool is_in(Direction direction, const EpollSet* set) const noexcept {
    return addresses_[index(direction)] == set;
  }

  // To another set, or to none. After a failure the direction is in none.
  IoResult move(Direction direction, const std::shared_ptr<EpollSet>& to, int fd,
                Edges& edges) noexcept {
    const unsigned own = index(direction);
    const auto others_in = [&](const EpollSet& set) {
      return addresses_[1 - own] == &set ? epoll_events_for[1 - own] : 0;
    };
    if (const std::shared_ptr<EpollSet> from = std::exchange(sets_[own], {}).lock()) {
      from->change(fd, &edges, others_in(*from) | epoll_events_for[own], others_in(*from));
    }
    addresses_[own] = nullptr;
    if (!to) return 0;
    const IoResult result =
        to->change(fd, &edges, others_in(*to), others_in(*to) | epoll_events_for[own]);
    if (result < 0) return result;
    sets_[own] = to;
    addresses_[own] = to.get();
    return 0;
  }

 private:
  // A set ends with its runtime. It is made by make_shared, so no other takes its address while a
  // weak pointer is left.
  std::array<const EpollSet*, 2> addresses_{};
  std::array<std::weak_ptr<EpollSet>, 2> sets_;
};

}  // namespace hearth::detail
