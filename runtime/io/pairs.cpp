#include "io/pairs.hpp"

#include <array>
#include <atomic>

#include "io/socket/native_address.hpp"
#include "sched/wait.hpp"

namespace hearth::detail {
namespace {

std::uint64_t name_of(Descriptor::Kind kind, std::uint16_t from, std::uint16_t to) noexcept {
  return (std::uint64_t{index(kind) + 1} << 32U) | (std::uint64_t{from} << 16U) | to;
}

}  // namespace

void link_ends(Edges& one, Edges& other) noexcept {
  one.other_end = &other;
  other.other_end = &one;
}

void look_for_other_end(const Descriptor& socket, std::uint16_t own_port,
                        std::uint16_t peers_port) noexcept {
  // The last socket to come with each mix of ports, of which a client's is all but unique.
  static constinit std::array<std::atomic<int>, 1U << 16U> latest{};
  Edges& own = socket.edges();
  own.other_end = nullptr;
  own.name = name_of(socket.kind(), own_port, peers_port);
  const int before = latest[own_port ^ peers_port].exchange(socket.fd() + 1) - 1;
  if (before < 0 || before == socket.fd()) return;
  Edges& other = Edges::of(before);
  if (other.name != name_of(socket.kind(), peers_port, own_port)) return;
  link_ends(own, other);
}

void look_for_other_end(const Descriptor& socket) noexcept {
  NativeAddress peer;
  if (::getpeername(socket.fd(), peer.get(), &peer.size) == 0 && peer.family() != AF_UNIX) {
    look_for_other_end(socket, NativeAddress::local_of(socket.fd()).port(), peer.portable().port());
  }
}

void wake_other_end(const Descriptor& end) noexcept {
  Edges* other = other_end_of(end);
  Worker* worker = other != nullptr ? fiber_worker() : nullptr;
  if (worker == nullptr || worker->scheduler().is_in_forked_child()) return;
  const bool wakes = policy::wakes_other_end(worker->core.policy(), worker->running()->record);
  IoWait* wait = wakes ? other->claim_reader() : nullptr;
  wait != nullptr ? wake(*wait) : worker->core.placer().note_unseen_wake();
}

}  // namespace hearth::detail
