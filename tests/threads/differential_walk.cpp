// A random walk over one channel. It finds what a runtime wrongly remembers about a descriptor:
// that it is empty, that it blocks, or which file it is. The walk keeps just enough of a model to
// know whether a call will wait.
#include <fcntl.h>
#include <poll.h>

#include <algorithm>
#include <cstring>

#include "differential.hpp"

namespace threads {
namespace {

class Walk {
 public:
  explicit Walk(Script& script) : script_(script), channel_(new_channel()) {}

  void run() {
    for (int step = 0; step < 24 && !ended_; ++step) {
      const auto move =
          script_.pick({&Walk::send, &Walk::send, &Walk::send, &Walk::receive, &Walk::receive,
                        &Walk::receive, &Walk::receive, &Walk::poll_input, &Walk::configure,
                        &Walk::configure, &Walk::inspect, &Walk::turn_round, &Walk::renumber});
      (this->*move)();
      await_delivery();
    }
    if (ended_) {
      std::string buffer(8, '.');
      script_.run(receiving(pick_form(script_, kind()), channel_.in, buffer));
    }
    inspect();
  }

 private:
  static constexpr std::chrono::microseconds brief = 1ms;

  struct Settings {
    bool nonblocking = false;
    std::chrono::microseconds timeout{};
    size_t low_water = 1;
  };

  Kind kind() const { return channel_.kind; }
  bool is_byte_socket() const { return kind() == Kind::tcp || kind() == Kind::unix_stream; }

  Channel new_channel() {
    Channel channel(script_.pick({Kind::tcp, Kind::tcp, Kind::udp, Kind::unix_stream,
                                  Kind::unix_datagram, Kind::seqpacket, Kind::pipe}));
    Script::note("  new " + name(channel.kind) + " from " + std::to_string(channel.out) + " to " +
                 std::to_string(channel.in));
    return channel;
  }

  // Loopback may deliver a packet after the call that sent it has returned.
  void await_delivery() {
    if (kind() == Kind::tcp) until([&] { return unread(channel_.in) >= queued_; });
    if (kind() == Kind::udp && queued_ > 0) {
      pollfd entry{channel_.in, POLLIN, 0};
      until([&] { return poll(&entry, 1, 0) == 1; });
    }
  }

  Step sending_bytes(size_t size) {
    const Form form = pick_form(script_, kind());
    const int flags = takes_flags(form) ? script_.pick<int>({0, MSG_DONTWAIT, MSG_NOSIGNAL}) : 0;
    Step step = sending(form, channel_.out, script_.bytes(size), flags);
    step.call = [this, form, call = step.call] {
      const long sent = call();
      const bool is_message = sent > 0 || (sent == 0 && form != Form::vector);
      queued_ += has_messages(kind()) ? static_cast<long>(is_message) : std::max(sent, 0L);
      return sent;
    };
    return step;
  }

  // The limits keep a send from waiting. Only the first datagram in a UDP queue can be awaited.
  void send() {
    if (queued_ >= (has_messages(kind()) ? 4 : 2000)) return;
    if (kind() == Kind::udp && queued_ > 0) return;
    script_.run(sending_bytes(script_.pick<size_t>({0, 1, 7, 16, 16, 100, 1000})));
  }

  // Returns a step that ends a wait for input, with data or with the end of the stream.
  Step releasing(size_t size) {
    if (!script_.one_in(6)) return sending_bytes(std::max(size, reader_.low_water));
    const Step close_peer{"close the peer", [this] { return channel_.out.close(); }};
    const Step stop_writing{"SHUT_WR", [this] { return shutdown(channel_.out, SHUT_WR); }};
    const Step stop_reading{"SHUT_RD", [this] { return shutdown(channel_.in, SHUT_RD); }};
    Step step = script_.pick({close_peer, stop_writing, stop_reading});
    if (kind() == Kind::pipe) step = close_peer;
    if (is_datagram(kind())) step = stop_reading;
    step.call = [this, call = step.call] {
      ended_ = true;
      return call();
    };
    return step;
  }

  // Returns how much must be queued for a receive to return at once.
  size_t needed(size_t size, int flags) const {
    if (!is_byte_socket() || size == 0) return 1;
    if (kind() == Kind::unix_stream && (flags & MSG_PEEK) != 0) return 1;
    return (flags & MSG_WAITALL) != 0 ? size : std::min(size, reader_.low_water);
  }

  Endings endings_of_receive(size_t size) const {
    if (size == 0) return only_released;  // TCP reports a signal only if it came before the wait.
    if (queued_ > 0) return partly_done;
    return reader_.timeout > 0us ? unrestartable : restartable;
  }

  void receive() {
    const Form form = pick_form(script_, kind());
    const auto size = script_.pick<size_t>({0, 1, 7, 16, 16, 100, 4096});
    int flags = 0;
    for (const int flag : {MSG_DONTWAIT, MSG_PEEK, MSG_WAITALL, MSG_TRUNC}) {
      if (takes_flags(form) && script_.one_in(5)) flags |= flag;
    }
    const bool does_nothing = size == 0 && !takes_flags(form);
    const bool gives_up =
        reader_.nonblocking || (flags & MSG_DONTWAIT) != 0 || reader_.timeout == brief;

    std::string buffer(size, '.');
    const Step step = receiving(form, channel_.in, buffer, flags);
    long result = 0;
    if (does_nothing || gives_up || std::cmp_greater_equal(queued_, needed(size, flags))) {
      result = script_.run(step);
    } else {
      const size_t enough = queued_ > 0 ? size : needed(size, flags);
      result = script_.wait(step, releasing(enough + script_.below(20)), endings_of_receive(size));
    }
    if (result < 0 || does_nothing) return;
    Script::note_bytes(buffer);
    if ((flags & MSG_PEEK) == 0) queued_ -= has_messages(kind()) ? 1 : result;
  }

  void poll_input() {
    const int milliseconds = script_.pick({0, 1, -1, 3'600'000});
    const auto events = script_.pick<short>({POLLIN, POLLIN | POLLRDHUP});
    const Step step = polling(script_, channel_.in, events, milliseconds);
    const size_t enough = kind() == Kind::tcp ? reader_.low_water : 1;
    if (milliseconds == 0 || milliseconds == 1 || std::cmp_greater_equal(queued_, enough)) {
      script_.run(step);
    } else {
      script_.wait(step, releasing(1), unrestartable);
    }
  }

  void configure() {
    const size_t setting = script_.below(kind() == Kind::pipe ? 1 : 3);
    if (setting == 0) {
      reader_.nonblocking = !reader_.nonblocking;
      set_nonblocking(script_, channel_.in, reader_.nonblocking);
    } else if (setting == 1) {
      reader_.timeout = script_.pick<std::chrono::microseconds>({0us, brief, 1h});
      set_timeout(script_, channel_.in, SO_RCVTIMEO, reader_.timeout);
    } else {
      reader_.low_water = script_.pick<size_t>({1, 10, 50});
      script_.run("SO_RCVLOWAT " + std::to_string(reader_.low_water), [&] {
        return set_option(channel_.in, SO_RCVLOWAT, static_cast<int>(reader_.low_water));
      });
    }
  }

  void inspect() {
    script_.run("FIONREAD", [&] { return unread(channel_.in); });
    script_.run("F_GETFL", [&] { return fcntl(channel_.in, F_GETFL); });
    script_.run("the lowest free number", [] { return +Fd(open("/dev/null", O_RDONLY)); });
  }

  void turn_round() {
    if (kind() == Kind::pipe || queued_ > 0) return;
    Script::note("  the ends change roles");
    std::swap(channel_.in, channel_.out);
    std::swap(reader_, writer_);
  }

  void renumber() {
    const size_t way = script_.below(3);
    if (way == 0) {
      channel_.in = Fd(static_cast<int>(script_.run("dup", [&] { return dup(channel_.in); })));
    } else if (way == 1) {
      pass_through_socket();
    } else {
      reuse_number();
    }
  }

  void pass_through_socket() {
    struct Parcel {
      Parcel() { *header() = {CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS}; }
      cmsghdr* header() { return reinterpret_cast<cmsghdr*>(control.data()); }
      void* number() { return CMSG_DATA(header()); }

      char byte = 0;
      iovec piece{&byte, 1};
      alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
      msghdr message{nullptr, 0, &piece, 1, control.data(), control.size(), 0};
    };
    const Channel post(script_.pick({Kind::unix_stream, Kind::unix_datagram, Kind::seqpacket}));
    Parcel sent;
    Parcel received;
    int number = channel_.in;
    std::memcpy(sent.number(), &number, sizeof number);
    script_.wait({"recvmsg SCM_RIGHTS", [&] { return recvmsg(post.in, &received.message, 0); }},
                 {"sendmsg SCM_RIGHTS", [&] { return sendmsg(post.out, &sent.message, 0); }},
                 only_released);
    std::memcpy(&number, received.number(), sizeof number);
    Script::note("  received fd " + std::to_string(number));
    channel_.in = Fd(number);
  }

  // Puts a new channel under the reader's number.
  void reuse_number() {
    Channel next = new_channel();
    const int number = channel_.in.release();
    const auto range = static_cast<unsigned>(number);
    const size_t way = script_.below(3);
    if (way == 0) {
      script_.run("dup2", [&] { return dup2(next.in, number); });
    } else {
      script_.run(way == 1 ? Step{"close", [&] { return close(number); }}
                           : Step{"close_range", [&] { return close_range(range, range, 0); }});
      std::string buffer(1, '.');
      script_.run(receiving(Form::plain, number, buffer));
      script_.run("F_DUPFD", [&] { return fcntl(next.in, F_DUPFD, number); });
    }
    if (!is_datagram(kind()) && queued_ == 0) {
      // The old peer hears of the close only if nothing else holds the file open.
      script_.run(polling(script_, channel_.out, POLLIN, -1));
    }
    next.in = Fd(number);
    channel_ = std::move(next);
    reader_ = writer_ = {};
    queued_ = 0;
  }

  Script& script_;
  Channel channel_;
  Settings reader_;
  Settings writer_;
  long queued_ = 0;  // This counts messages if the channel has them, and otherwise bytes.
  bool ended_ = false;
};

}  // namespace

void walk(Script& script) { Walk(script).run(); }

}  // namespace threads
