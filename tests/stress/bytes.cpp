// Streams with small buffers, whose calls are interrupted and whose ends are closed, half closed or
// reset.
#include <sys/socket.h>

#include <algorithm>
#include <deque>

#include "stress/faults.hpp"
#include "stress/scenario.hpp"

namespace stress {
namespace {

using Buffer = std::array<std::byte, 6000>;

std::byte byte_at(std::size_t position) {
  return static_cast<std::byte>((position % 251) ^ (position / 251));
}

struct Flow {
  explicit Flow(Dice& dice)
      : total{dice.below(dice.one_in(2) ? 300 : 200'000)}, is_cut{dice.one_in(4)} {
    if (dice.one_in(4)) {
      hearth::Pipe pipe = hearth::Pipe::open().value();
      out = std::move(pipe.writer);
      in = std::move(pipe.reader);
    } else if (dice.one_in(3)) {
      std::tie(out, in) = hearth::UnixStream::pair().value();
    } else {
      hearth::TcpListener listener = hearth::TcpListener::bind("127.0.0.1:0").value();
      // NOLINTBEGIN(cppcoreguidelines-slicing): only their addresses are dropped
      out = hearth::TcpStream::connect(listener.local_address()).value();
      in = listener.accept().value();
      // NOLINTEND(cppcoreguidelines-slicing)
    }
    out.set_option(SOL_SOCKET, SO_SNDBUF, 4096);
    const linger reset{1, 0};
    ::setsockopt(in.native_handle(), SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
    if (is_cut) ::setsockopt(out.native_handle(), SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
  }

  [[nodiscard]] std::size_t some(Dice& dice, std::size_t done) const {
    return std::clamp<std::size_t>(total - std::min(total, done), 1,
                                   1 + dice.below(total < 300 ? 8 : Buffer{}.size()));
  }

  // Returns whether to go on.
  bool tolerates(std::error_code error) {
    if (error == std::errc::no_buffer_space && faults().allocation.one_in != 0) has_gap = true;
    const bool is_passing = error == std::errc::timed_out || error == std::errc::not_enough_memory;
    require(is_passing || is_cut || has_gap, "a call failed for no reason");
    return is_passing;
  }

  void write(Dice& dice) {
    for (Buffer buffer; written < total; dawdle(dice)) {
      const std::span data = std::span{buffer}.first(some(dice, written));
      for (std::size_t i = 0; i < data.size(); ++i) data[i] = byte_at(written + i);
      const MaybeDeadline limit{dice};
      const hearth::Result<std::size_t> count = out.write(data);
      written += count.value_or(0);
      if (!count && !tolerates(count.error())) break;
    }
    // The reader's end of input must then come from the half close alone.
    if (dice.one_in(3) && out.shutdown_write()) {
      ++faults().half_closes;
      has_read_all.wait();
    }
    out.close();
  }

  void read(Dice& dice) {
    for (Buffer buffer;; dawdle(dice)) {
      if (dice.one_in(30) && in.shutdown_write()) ++faults().half_closes;
      const std::span into = std::span{buffer}.first(some(dice, received));
      const MaybeDeadline limit{dice};
      const bool exactly = received < total && dice.one_in(3);
      const hearth::Result<std::size_t> count =
          exactly ? in.read_exact(into).transform([&] { return into.size(); }) : in.read(into);
      if (count == 0U || (!count && !tolerates(count.error()))) break;
      for (const std::byte byte : into.first(count.value_or(0))) {
        require(byte == byte_at(received++), "a byte was lost, doubled or misdelivered");
      }
    }
    in.close();
    has_read_all.set();
  }

  std::size_t total;
  bool is_cut;
  std::atomic<bool> has_gap = false;
  hearth::Event has_read_all;
  hearth::Stream out;
  hearth::Stream in;
  std::size_t written = 0;
  std::size_t received = 0;
};

}  // namespace

std::uint64_t carry_bytes(hearth::Runtime& runtime, Dice dice) {
  std::deque<Flow> flows;
  for (std::size_t i = 1 + dice.below(10); i > 0; --i) flows.emplace_back(dice);
  Crew crew{runtime, dice};
  for (Flow& flow : flows) {
    crew.add([&flow](Dice& own) { flow.write(own); });
    crew.add([&flow](Dice& own) { flow.read(own); });
  }
  for (Flow& flow : flows) {
    if (!flow.is_cut) continue;
    std::this_thread::sleep_for(dice.moment());
    (dice.one_in(2) ? flow.in : flow.out).close();
    ++faults().resets;
  }
  crew.join();
  std::uint64_t bytes = 0;
  for (const Flow& flow : flows) {
    require(
        flow.is_cut || flow.has_gap ? flow.received <= flow.written : flow.received == flow.total,
        "the counts disagree");
    bytes += flow.received;
  }
  return bytes;
}

}  // namespace stress
