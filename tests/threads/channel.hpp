// Connected pairs of descriptors of every kind. Traffic stays on loopback.
#pragma once

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <array>

#include "support.hpp"

namespace threads {

enum class Kind { tcp, udp, unix_stream, unix_datagram, seqpacket, pipe };

inline std::string name(Kind kind) {
  constexpr std::array names{"tcp", "udp", "unix stream", "unix datagram", "seqpacket", "pipe"};
  return names.at(static_cast<size_t>(kind));
}

inline bool is_internet(Kind kind) { return kind == Kind::tcp || kind == Kind::udp; }
inline bool is_datagram(Kind kind) { return kind == Kind::udp || kind == Kind::unix_datagram; }
inline bool has_messages(Kind kind) { return is_datagram(kind) || kind == Kind::seqpacket; }

inline int socket_type(Kind kind) {
  if (is_datagram(kind)) return SOCK_DGRAM;
  return kind == Kind::seqpacket ? SOCK_SEQPACKET : SOCK_STREAM;
}

template <class Value>
int set_option(int fd, int option, const Value& value, int level = SOL_SOCKET) {
  return setsockopt(fd, level, option, &value, sizeof value);
}

inline Fd new_socket(Kind kind, int flags = 0) {
  return Fd(socket(is_internet(kind) ? AF_INET : AF_UNIX, socket_type(kind) | flags, 0));
}

// The kernel chooses the port, or for a Unix socket an abstract name.
inline Fd bound_socket(Kind kind) {
  Fd fd = new_socket(kind);
  const sockaddr_in loopback{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
  const sockaddr unnamed{AF_UNIX, {}};
  must(is_internet(kind) ? bind(fd, reinterpret_cast<const sockaddr*>(&loopback), sizeof loopback)
                         : bind(fd, &unnamed, sizeof unnamed.sa_family));
  return fd;
}

inline Fd listening_socket(Kind kind, int backlog = 128) {
  Fd fd = bound_socket(kind);
  must(listen(fd, backlog));
  return fd;
}

struct Address {
  Address() = default;
  explicit Address(int fd) { must(getsockname(fd, get(), &size)); }
  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }

  sockaddr_storage storage{};
  socklen_t size = sizeof storage;
};

inline int connect_to(int fd, int server) {
  Address address(server);
  return connect(fd, address.get(), address.size);
}

// What is written to `out` can be read from `in`.
struct Channel {
  explicit Channel(Kind of) : kind(of) {
    if (kind == Kind::tcp) {
      const Fd listener = listening_socket(kind);
      out = new_socket(kind);
      must(connect_to(out, listener));
      in = Fd(accept(listener, nullptr, nullptr));
      for (const int fd : {+in, +out}) must(set_option(fd, TCP_NODELAY, 1, IPPROTO_TCP));
    } else if (kind == Kind::udp) {
      in = bound_socket(kind);
      out = bound_socket(kind);
      must(connect_to(in, out));
      must(connect_to(out, in));
    } else {
      std::array<int, 2> ends{};
      must(kind == Kind::pipe ? pipe(ends.data())
                              : socketpair(AF_UNIX, socket_type(kind), 0, ends.data()));
      in = Fd(ends[0]);
      out = Fd(ends[1]);
    }
  }

  void put(char byte = 'x') const { must(write(out, &byte, 1)); }

  // Returns the next byte, zero at the end of the stream, or a negated error number.
  int get() const {
    char byte = 0;
    return read(in, &byte, 1) < 0 ? -errno : byte;
  }

  Kind kind;
  Fd in;
  Fd out;
};

}  // namespace threads
