// The functions of libc that are replaced. Each has its own in `original`, and the one that a fiber
// gets in `hooked`.
#pragma once

#include <netdb.h>
#include <poll.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#include <ctime>

#include "os/original.hpp"

// NOLINTBEGIN(bugprone-macro-parentheses,cppcoreguidelines-avoid-non-const-global-variables)
// clang-format off

// X(result, name, parameters, arguments, exception specification)
#define HEARTH_WAITS(X) \
  X(int, poll, (pollfd* a, nfds_t b, int c), (a, b, c), ) \
  X(int, ppoll, (pollfd* a, nfds_t b, const timespec* c, const sigset_t* d), (a, b, c, d), ) \
  X(int, select, (int a, fd_set* b, fd_set* c, fd_set* d, timeval* e), (a, b, c, d, e), ) \
  X(int, pselect, (int a, fd_set* b, fd_set* c, fd_set* d, const timespec* e, const sigset_t* f), (a, b, c, d, e, f), ) \
  X(int, epoll_wait, (int a, epoll_event* b, int c, int d), (a, b, c, d), ) \
  X(int, connect, (int a, const sockaddr* b, socklen_t c), (a, b, c), ) \
  X(int, accept, (int a, sockaddr* b, socklen_t* c), (a, b, c), ) \
  X(int, accept4, (int a, sockaddr* b, socklen_t* c, int d), (a, b, c, d), ) \
  X(ssize_t, read, (int a, void* b, size_t c), (a, b, c), ) \
  X(ssize_t, readv, (int a, const iovec* b, int c), (a, b, c), ) \
  X(ssize_t, recv, (int a, void* b, size_t c, int d), (a, b, c, d), ) \
  X(ssize_t, recvfrom, (int a, void* b, size_t c, int d, sockaddr* e, socklen_t* f), (a, b, c, d, e, f), ) \
  X(ssize_t, recvmsg, (int a, msghdr* b, int c), (a, b, c), ) \
  X(ssize_t, write, (int a, const void* b, size_t c), (a, b, c), ) \
  X(ssize_t, writev, (int a, const iovec* b, int c), (a, b, c), ) \
  X(ssize_t, send, (int a, const void* b, size_t c, int d), (a, b, c, d), ) \
  X(ssize_t, sendto, (int a, const void* b, size_t c, int d, const sockaddr* e, socklen_t f), (a, b, c, d, e, f), ) \
  X(ssize_t, sendmsg, (int a, const msghdr* b, int c), (a, b, c), ) \
  X(unsigned, sleep, (unsigned a), (a), ) \
  X(int, usleep, (useconds_t a), (a), ) \
  X(int, nanosleep, (const timespec* a, timespec* b), (a, b), ) \
  X(int, clock_nanosleep, (clockid_t a, int b, const timespec* c, timespec* d), (a, b, c, d), ) \
  X(int, getaddrinfo, (const char* a, const char* b, const addrinfo* c, addrinfo** d), (a, b, c, d), ) \
  X(int, getnameinfo, (const sockaddr* a, socklen_t b, char* c, socklen_t d, char* e, socklen_t f, int g), (a, b, c, d, e, f, g), ) \
  X(hostent*, gethostbyname, (const char* a), (a), ) \
  X(int, gethostbyname_r, (const char* a, hostent* b, char* c, size_t d, hostent** e, int* f), (a, b, c, d, e, f), ) \
  X(int, pthread_cond_wait, (pthread_cond_t* a, pthread_mutex_t* b), (a, b), ) \
  X(int, pthread_cond_timedwait, (pthread_cond_t* a, pthread_mutex_t* b, const timespec* c), (a, b, c), ) \
  X(int, pthread_cond_clockwait, (pthread_cond_t* a, pthread_mutex_t* b, clockid_t c, const timespec* d), (a, b, c, d), ) \
  X(int, pthread_mutex_unlock, (pthread_mutex_t* a), (a), noexcept) \
  X(int, pthread_rwlock_unlock, (pthread_rwlock_t* a), (a), noexcept)

// A fiber outside cooperative() gets these too, on a worker where the holder may be suspended.
#define HEARTH_LOCKS(X) \
  X(int, pthread_mutex_lock, (pthread_mutex_t* a), (a), noexcept) \
  X(int, pthread_mutex_trylock, (pthread_mutex_t* a), (a), noexcept) \
  X(int, pthread_mutex_timedlock, (pthread_mutex_t* a, const timespec* b), (a, b), noexcept) \
  X(int, pthread_mutex_clocklock, (pthread_mutex_t* a, clockid_t b, const timespec* c), (a, b, c), noexcept) \
  X(int, pthread_rwlock_rdlock, (pthread_rwlock_t* a), (a), noexcept) \
  X(int, pthread_rwlock_wrlock, (pthread_rwlock_t* a), (a), noexcept) \
  X(int, pthread_rwlock_tryrdlock, (pthread_rwlock_t* a), (a), noexcept) \
  X(int, pthread_rwlock_trywrlock, (pthread_rwlock_t* a), (a), noexcept)

// Every thread gets these, while a fiber waits on the condition.
#define HEARTH_SIGNALS(X) \
  X(int, pthread_cond_signal, (pthread_cond_t* a), (a), noexcept) \
  X(int, pthread_cond_broadcast, (pthread_cond_t* a), (a), noexcept)

#define HEARTH_LIST(...) __VA_ARGS__

#define HEARTH_ORIGINAL(Result, name, parameters, arguments, specification) \
  inline constexpr Original<#name, Result parameters specification> name;

#define HEARTH_HOOKED(Result, name, parameters, arguments, specification) \
  Result name(Cooperation& self, HEARTH_LIST parameters) noexcept;

namespace hearth::detail {

class Cooperation;

namespace original {
HEARTH_WAITS(HEARTH_ORIGINAL)
HEARTH_LOCKS(HEARTH_ORIGINAL)
HEARTH_SIGNALS(HEARTH_ORIGINAL)
}  // namespace original

namespace hooked {
HEARTH_WAITS(HEARTH_HOOKED)
HEARTH_LOCKS(HEARTH_HOOKED)
}  // namespace hooked

}  // namespace hearth::detail

// clang-format on
// NOLINTEND(bugprone-macro-parentheses,cppcoreguidelines-avoid-non-const-global-variables)
