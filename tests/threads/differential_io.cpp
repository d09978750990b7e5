// Scenes about descriptors that the walk does not reach: full buffers, connections, and errors.
#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/uio.h>

#include <climits>

#include "differential.hpp"

namespace threads {
namespace {

Channel narrow_channel(Kind kind) {
  Script::note("  narrow " + name(kind));
  Channel channel(kind);
  must(kind == Kind::pipe ? fcntl(channel.out, F_SETPIPE_SZ, 16384)
                          : set_option(channel.out, SO_SNDBUF, 16384));
  return channel;
}

Step draining(int fd, std::string& buffer) {
  return {"drain", [fd, &buffer] {
            size_t done = 0;
            while (done < buffer.size()) {
              const long count = read(fd, &buffer[done], buffer.size() - done);
              if (count <= 0) return count;
              done += static_cast<size_t>(count);
            }
            return static_cast<long>(done);
          }};
}

Step dialling(int fd, int server) {
  return {"connect fd " + std::to_string(fd), [=] { return connect_to(fd, server); }};
}

}  // namespace

void large_write(Script& script) {
  constexpr long size = 400'000;
  Channel channel = narrow_channel(script.pick({Kind::tcp, Kind::unix_stream, Kind::pipe}));
  if (channel.kind == Kind::tcp) must(set_option(channel.in, SO_RCVBUF, 65536));
  Step step = sending(pick_form(script, channel.kind), channel.out, script.bytes(size));
  // How much fits depends on timing, but it is always some and never all.
  step.label += ", where 1 is part and 2 is all";
  step.call = [call = step.call] {
    const long sent = call();
    return sent <= 0 ? sent : 1 + (sent / size);
  };

  const size_t way = script.below(channel.kind == Kind::pipe ? 4 : 5);
  if (way <= 1) {
    std::string buffer(size, '.');
    script.wait(step, draining(channel.in, buffer),
                way == 0 ? Endings(only_released) : partly_done);
    Script::note_bytes(buffer);
  } else if (way == 2) {
    const auto hang_up = [&] {
      until([&] { return unread(channel.in) > 0; });
      return channel.in.close();
    };
    script.wait(step, {"close the reader part way", hang_up}, only_released);
  } else {
    if (way == 3) set_nonblocking(script, channel.out, true);
    if (way == 4) set_timeout(script, channel.out, SO_SNDTIMEO, 1ms);
    script.run(step);
  }
}

// TCP is left out, because a late acknowledgement can make room in its buffer.
void full_buffer(Script& script) {
  const Channel channel = narrow_channel(
      script.pick({Kind::unix_stream, Kind::unix_datagram, Kind::seqpacket, Kind::pipe}));
  const Step step = sending(pick_form(script, channel.kind), channel.out, script.bytes(4096));
  set_nonblocking(script, channel.out, true);
  std::string buffer;
  while (script.run(step) > 0) buffer.append(4096, '.');
  set_nonblocking(script, channel.out, false);
  script.run(polling(script, channel.out, POLLOUT, script.pick({0, 1})));

  const size_t way = script.below(channel.kind == Kind::pipe ? 2 : 4);
  if (way == 0) {
    script.wait(polling(script, channel.out, POLLOUT, -1), draining(channel.in, buffer),
                unrestartable);
  } else if (way == 1) {
    script.wait(step, draining(channel.in, buffer), restartable);
  } else if (way == 2) {
    set_timeout(script, channel.out, SO_SNDTIMEO, 1h);
    script.wait(step, draining(channel.in, buffer), unrestartable);
  } else {
    script.run(sending(Form::flagged, channel.out, "x", MSG_DONTWAIT));
    set_timeout(script, channel.out, SO_SNDTIMEO, 1ms);
    script.run(step);
  }
  Script::note_bytes(buffer);
  script.run("FIONREAD", [&] { return unread(channel.in); });
}

void broken_pipe(Script& script) {
  Channel channel(script.pick({Kind::tcp, Kind::unix_stream, Kind::seqpacket, Kind::pipe}));
  script.run(sending(pick_form(script, channel.kind), channel.out, "never read"));
  until([&] { return unread(channel.in) > 0; });
  const Step hang_up{"close the reader of a " + name(channel.kind),
                     [&] { return channel.in.close(); }};
  if (channel.kind == Kind::pipe) {
    script.run(hang_up);
  } else {
    std::string buffer(8, '.');
    script.wait(receiving(pick_form(script, channel.kind), channel.out, buffer), hang_up,
                only_released);
  }
  for (int attempt = 0; attempt < 3; ++attempt) {
    const Form form = pick_form(script, channel.kind);
    const int flags = takes_flags(form) && script.one_in(2) ? MSG_NOSIGNAL : 0;
    script.run(sending(form, channel.out, "late", flags));
  }
}

void urgent_data(Script& script) {
  const Channel channel(Kind::tcp);
  const auto receive = [&](Form form, int flags) {
    std::string buffer(16, '.');
    script.run(receiving(form, channel.in, buffer, flags));
    Script::note_bytes(buffer);
  };
  receive(Form::flagged, MSG_OOB);
  script.wait(polling(script, channel.in, POLLPRI, -1),
              sending(Form::flagged, channel.out, "before!", MSG_OOB), only_released);
  script.run(sending(Form::plain, channel.out, "after"));
  if (script.one_in(2)) receive(Form::message, MSG_OOB);
  // The first read stops short at the mark, though more bytes may be queued behind it.
  receive(pick_form(script, Kind::tcp), 0);
  script.run("sockatmark", [&] { return sockatmark(channel.in); });
  receive(pick_form(script, Kind::tcp), 0);
}

void accepting(Script& script) {
  const Kind kind = script.pick({Kind::tcp, Kind::tcp, Kind::unix_stream, Kind::seqpacket});
  const Fd listener = listening_socket(kind);
  // An accept reserves its number before it waits, so the client takes its own first.
  const Fd client = new_socket(kind);
  const int flags = script.pick<int>({0, 0, SOCK_NONBLOCK, SOCK_CLOEXEC});
  const Step step{"accept " + name(kind) + " flags " + std::to_string(flags), [&] {
                    Address peer;
                    return flags == 0 ? accept(listener, peer.get(), &peer.size)
                                      : accept4(listener, nullptr, nullptr, flags);
                  }};

  const size_t way = script.below(4);
  long number = -1;
  if (way == 0) {
    script.wait(step, {"shutdown", [&] { return shutdown(listener, SHUT_RD); }}, restartable);
  } else if (way == 1) {
    number = script.wait(step, dialling(client, listener), restartable);
  } else {
    if (way == 2) set_nonblocking(script, listener, true);
    if (way == 3) set_timeout(script, listener, SO_RCVTIMEO, 1ms);
    script.run(step);
    script.wait(polling(script, listener, POLLIN, -1), dialling(client, listener), only_released);
    number = script.run(step);
  }
  if (number < 0) return;

  const Fd server(static_cast<int>(number));
  script.run("F_GETFL", [&] { return fcntl(server, F_GETFL); });
  script.run("F_GETFD", [&] { return fcntl(server, F_GETFD); });
  std::string buffer(8, '.');
  const Step reading = receiving(pick_form(script, kind), server, buffer);
  // Only TCP inherits a listener's timeout, and nothing inherits its O_NONBLOCK.
  if (flags == SOCK_NONBLOCK || (way == 3 && kind == Kind::tcp)) {
    script.run(reading);
  } else {
    script.wait(reading, sending(Form::plain, client, "hello"), restartable);
  }
}

void connecting(Script& script) {
  const size_t way = script.below(3);
  if (way == 0) {
    const Kind kind = script.pick({Kind::tcp, Kind::unix_stream});
    const Fd deaf = bound_socket(kind);
    const Fd client = new_socket(kind);
    script.run(dialling(client, deaf));
    std::string buffer(8, '.');
    script.run(receiving(pick_form(script, kind), client, buffer));
  } else if (way == 1) {
    const Fd server = script.one_in(2) ? listening_socket(Kind::tcp) : bound_socket(Kind::tcp);
    const Fd client = new_socket(Kind::tcp, SOCK_NONBLOCK);
    script.run(dialling(client, server));
    script.run("await the handshake", [&] {
      pollfd entry{client, POLLOUT, 0};
      return poll(&entry, 1, -1);
    });
    script.run(dialling(client, server));
  } else {
    const Fd listener = listening_socket(Kind::unix_stream, 0);
    const Fd first = new_socket(Kind::unix_stream);
    const Fd second = new_socket(Kind::unix_stream);
    script.run(dialling(first, listener));
    set_timeout(script, second, SO_SNDTIMEO, 1ms);
    script.run(dialling(second, listener));
    set_timeout(script, second, SO_SNDTIMEO, 0ms);
    script.wait(dialling(second, listener),
                {"accept", [&] { return +Fd(accept(listener, nullptr, nullptr)); }}, restartable);
  }
}

void event_counter(Script& script) {
  const Fd counter(eventfd(0, script.pick<int>({0, EFD_SEMAPHORE})));
  const auto adding = [&](eventfd_t value) {
    return Step{"eventfd_write " + std::to_string(value),
                [&counter, value] { return eventfd_write(counter, value); }};
  };
  const Step taking{"eventfd_read", [&] {
                      eventfd_t value = 0;
                      return eventfd_read(counter, &value) < 0 ? -1 : static_cast<long>(value);
                    }};
  std::string too_short(4, '.');
  script.run(receiving(pick_form(script, Kind::pipe), counter, too_short));
  if (script.one_in(3)) {
    script.run(adding(UINT64_MAX - 1));
    script.wait(adding(1), taking, restartable);
  } else if (script.one_in(2)) {
    script.wait(taking, adding(3), restartable);
  } else {
    script.wait(polling(script, counter, POLLIN, -1), adding(2), unrestartable);
  }
  set_nonblocking(script, counter, true);
  script.run(taking);
  script.run(taking);
}

void regular_file(Script& script) {
  const Fd file(memfd_create("differential", 0));
  if (script.one_in(2)) set_nonblocking(script, file, true);
  script.run(sending(pick_form(script, Kind::pipe), file, script.bytes(script.below(5000))));
  script.run(polling(script, file, POLLIN, -1));
  script.run("rewind", [&] { return lseek(file, 0, SEEK_SET); });
  for (int attempt = 0; attempt < 3; ++attempt) {
    std::string buffer(script.below(4000), '.');
    script.run(receiving(pick_form(script, Kind::tcp), file, buffer));
    Script::note_bytes(buffer);
  }
}

void bad_transfers(Script& script) {
  const Channel channel(script.pick({Kind::tcp, Kind::unix_stream, Kind::seqpacket, Kind::pipe}));
  Script::note("  bad calls on a " + name(channel.kind));
  void* const hole = mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const int in = channel.in;
  const int out = channel.out;
  const int closed = Fd(dup(in));
  std::string buffer(8, '.');
  std::vector<iovec> many(IOV_MAX + 1, {buffer.data(), 1});
  pollfd entry{in, POLLIN, 0};
  const timespec malformed{0, -1};
  const std::vector<Step> steps{
      receiving(pick_form(script, Kind::tcp), script.pick({-1, closed, INT_MAX}), buffer),
      sending(pick_form(script, Kind::tcp), script.pick({-1, closed, INT_MAX}), "x"),
      polling(script, closed, POLLIN, -1),
      {"write from a hole", [&] { return write(out, hole, 8); }},
      {"readv a hole", [&] { return readv(in, static_cast<iovec*>(hole), 1); }},
      {"writev a hole", [&] { return writev(out, static_cast<iovec*>(hole), 1); }},
      {"readv too many", [&] { return readv(in, many.data(), IOV_MAX + 1); }},
      {"readv none", [&] { return readv(in, many.data(), 0); }},
      {"recvmsg a hole", [&] { return recvmsg(in, static_cast<msghdr*>(hole), 0); }},
      {"sendmsg a hole", [&] { return sendmsg(out, static_cast<msghdr*>(hole), 0); }},
      {"poll a hole", [&] { return poll(static_cast<pollfd*>(hole), 1, -1); }},
      {"ppoll a bad time", [&] { return ppoll(&entry, 1, &malformed, nullptr); }},
      {"accept with no listen", [&] { return accept(in, nullptr, nullptr); }},
      {"connect to a hole", [&] { return connect(in, static_cast<sockaddr*>(hole), 16); }}};
  for (const Step& step : steps) {
    if (script.one_in(2)) script.run(step);
  }
  // A read finds the fault only when it has something to copy.
  script.wait({"read into a hole", [&] { return read(in, hole, 8); }},
              sending(Form::plain, out, "12345678"), only_released);
  script.run("FIONREAD", [&] { return unread(in); });
  munmap(hole, 1);
}

}  // namespace threads
