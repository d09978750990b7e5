// The different calls that do one job, so that a scene can use any of them.
#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/uio.h>

#include "differential.hpp"

namespace threads {
namespace {

std::array<iovec, 3> in_pieces(std::string& bytes) {
  const size_t first = bytes.size() / 3;
  return {{{bytes.data(), first}, {nullptr, 0}, {bytes.data() + first, bytes.size() - first}}};
}

msghdr message_of(std::span<iovec> pieces) {
  msghdr message{};
  message.msg_iov = pieces.data();
  message.msg_iovlen = pieces.size();
  return message;
}

std::string transfer_label(const char* call, int fd, size_t size, int flags) {
  std::string label = call + (" fd " + std::to_string(fd) + " size " + std::to_string(size));
  for (const auto& [flag, word] : {std::pair{MSG_DONTWAIT, " DONTWAIT"},
                                   {MSG_PEEK, " PEEK"},
                                   {MSG_WAITALL, " WAITALL"},
                                   {MSG_TRUNC, " TRUNC"},
                                   {MSG_NOSIGNAL, " NOSIGNAL"},
                                   {MSG_OOB, " OOB"}}) {
    if ((flags & flag) != 0) label += word;
  }
  return label;
}

// What a call reports beside its bytes is appended to them, and so reaches the transcript.
long receive_by(Form form, int fd, std::string& buffer, int flags) {
  auto pieces = in_pieces(buffer);
  if (form == Form::plain) return read(fd, buffer.data(), buffer.size());
  if (form == Form::vector) return readv(fd, pieces.data(), pieces.size());
  if (form == Form::flagged) return recv(fd, buffer.data(), buffer.size(), flags);
  if (form == Form::addressed) {
    Address from;
    const long result = recvfrom(fd, buffer.data(), buffer.size(), flags, from.get(), &from.size);
    if (result > 0) buffer.insert(0, "(address " + std::to_string(from.size) + ")");
    return result;
  }
  msghdr message = message_of(pieces);
  const long result = recvmsg(fd, &message, flags);
  if (result > 0) buffer.insert(0, "(flags " + std::to_string(message.msg_flags) + ")");
  return result;
}

long send_by(Form form, int fd, std::string& bytes, int flags) {
  auto pieces = in_pieces(bytes);
  if (form == Form::plain) return write(fd, bytes.data(), bytes.size());
  if (form == Form::vector) return writev(fd, pieces.data(), pieces.size());
  if (form == Form::flagged) return send(fd, bytes.data(), bytes.size(), flags);
  if (form == Form::addressed) return sendto(fd, bytes.data(), bytes.size(), flags, nullptr, 0);
  const msghdr message = message_of(pieces);
  return sendmsg(fd, &message, flags);
}

long by_poll(int fd, short events, int milliseconds) {
  std::array<pollfd, 2> set{{{-1, POLLIN, POLLIN}, {fd, events, POLLERR}}};
  return poll(set.data(), set.size(), milliseconds) < 0 ? -1 : set[0].revents | set[1].revents;
}

long by_ppoll(int fd, short events, int milliseconds) {
  pollfd entry{fd, events, 0};
  const timespec limit = to_timespec(1ms * milliseconds);
  const int count = ppoll(&entry, 1, milliseconds < 0 ? nullptr : &limit, nullptr);
  return count <= 0 ? count : entry.revents;
}

long by_select(int fd, short events, int milliseconds) {
  fd_set set{};
  FD_SET(fd, &set);
  const auto set_for = [&](int event) { return (events & event) != 0 ? &set : nullptr; };
  timeval limit{milliseconds / 1000, milliseconds % 1000 * 1000};
  const int count = select(fd + 1, set_for(POLLIN), set_for(POLLOUT), set_for(POLLPRI),
                           milliseconds < 0 ? nullptr : &limit);
  if (count < 0) return -1;
  return FD_ISSET(fd, &set) ? events : 0;
}

long by_epoll(int fd, short events, int milliseconds) {
  const Fd set(epoll_create1(0));
  epoll_event event{static_cast<uint32_t>(events), {}};
  if (epoll_ctl(set, EPOLL_CTL_ADD, fd, &event) < 0) return -1;
  const int count = epoll_wait(set, &event, 1, milliseconds);
  return count <= 0 ? count : static_cast<long>(event.events);
}

}  // namespace

Form pick_form(Script& script, Kind kind) {
  return static_cast<Form>(script.below(kind == Kind::pipe ? 2 : 5));
}

Step receiving(Form form, int fd, std::string& buffer, int flags) {
  constexpr std::array names{"read", "readv", "recv", "recvfrom", "recvmsg"};
  return {transfer_label(names.at(static_cast<size_t>(form)), fd, buffer.size(), flags),
          [=, &buffer] { return receive_by(form, fd, buffer, flags); }};
}

Step sending(Form form, int fd, std::string bytes, int flags) {
  constexpr std::array names{"write", "writev", "send", "sendto", "sendmsg"};
  return {transfer_label(names.at(static_cast<size_t>(form)), fd, bytes.size(), flags),
          [=, bytes = std::move(bytes)]() mutable { return send_by(form, fd, bytes, flags); }};
}

Step polling(Script& script, int fd, short events, int milliseconds) {
  const auto way = script.pick({std::pair{"poll", &by_poll},
                                {"ppoll", &by_ppoll},
                                {"select", &by_select},
                                {"epoll_wait", &by_epoll}});
  return {way.first + (" fd " + std::to_string(fd) + " events " + std::to_string(events) + " ms " +
                       std::to_string(milliseconds)),
          [=] { return way.second(fd, events, milliseconds); }};
}

void set_nonblocking(Script& script, int fd, bool on) {
  const Fd duplicate = script.one_in(3) ? Fd(dup(fd)) : Fd();
  const int through = duplicate < 0 ? fd : duplicate;
  const int value = on ? 1 : 0;
  const std::string what = " fd " + std::to_string(through) + " to " + std::to_string(value);
  if (script.one_in(2)) {
    script.run("FIONBIO" + what, [&] { return ioctl(through, FIONBIO, &value); });
  } else {
    script.run("O_NONBLOCK" + what, [&] { return fcntl(through, F_SETFL, value * O_NONBLOCK); });
  }
}

void set_timeout(Script& script, int fd, int option, std::chrono::microseconds time) {
  const std::string label = option == SO_RCVTIMEO ? "SO_RCVTIMEO" : "SO_SNDTIMEO";
  script.run(label + " fd " + std::to_string(fd) + " us " + std::to_string(time.count()),
             [&] { return set_option(fd, option, timeval{time / 1s, (time % 1s).count()}); });
}

}  // namespace threads
