// Name lookups, which wait inside libc where no hook reaches, and so go to the lookup threads.
#include <memory>
#include <optional>
#include <string>

#include "hooks/calls.hpp"
#include "hooks/cooperation.hpp"
#include "sync/blocking.hpp"

namespace hearth::detail {
namespace {

// Returns the error number if it did not run, or was abandoned.
template <class Work>
int look_up_elsewhere(Cooperation& self, Work work, bool abandonable = false) noexcept {
  return self.suspend([&]() -> int {
    try {
      const Result<void> ran = run_in_pool(Errand::lookup, std::move(work), abandonable);
      if (ran) return 0;
      return interruption() != no_error ? ECANCELED : ran.error().value();
    } catch (const std::bad_alloc&) {
      return ENOMEM;
    }
  });
}

int as_lookup_error(Cooperation& self, int error) noexcept {
  self.answer(error == ECANCELED ? self.refuse() : -error);
  return EAI_SYSTEM;
}

// It owns all that it uses, so that a deadline need not wait for it.
struct Lookup {
  std::string host;
  std::optional<std::string> service;
  addrinfo hints;
  int outcome = 0;
  int error = 0;
  std::unique_ptr<addrinfo, decltype(&::freeaddrinfo)> found{nullptr, &::freeaddrinfo};

  void run() noexcept {
    addrinfo* first = nullptr;
    outcome =
        original::getaddrinfo(host.c_str(), service ? service->c_str() : nullptr, &hints, &first);
    error = errno;
    if (outcome == 0) found.reset(first);
  }
};

}  // namespace

int hooked::getaddrinfo(Cooperation& self, const char* host, const char* service,
                        const addrinfo* hints, addrinfo** found) noexcept try {
  addrinfo wanted{};
  wanted.ai_flags = AI_V4MAPPED | AI_ADDRCONFIG;  // glibc's meaning of no hints
  if (hints != nullptr) wanted = *hints;
  addrinfo numeric = wanted;
  numeric.ai_flags |= AI_NUMERICHOST;
  const int at_once = original::getaddrinfo(host, service, &numeric, found);
  if (at_once == EAI_SYSTEM) return as_lookup_error(self, errno);
  if (at_once != EAI_NONAME || host == nullptr || numeric.ai_flags == wanted.ai_flags)
    return at_once;

  const auto lookup = std::make_shared<Lookup>(Lookup{host, {}, wanted});
  if (service != nullptr) lookup->service = service;
  if (const int error = look_up_elsewhere(self, [lookup] { lookup->run(); }, true); error != 0)
    return as_lookup_error(self, error);
  if (lookup->outcome == EAI_SYSTEM) return as_lookup_error(self, lookup->error);
  if (lookup->outcome == 0) *found = lookup->found.release();
  return lookup->outcome;
} catch (const std::bad_alloc&) {
  return EAI_MEMORY;
}

// The rest write to memory that is not theirs, so one that has started is waited for.

int hooked::getnameinfo(Cooperation& self, const sockaddr* address, socklen_t size, char* host,
                        socklen_t host_size, char* service, socklen_t service_size,
                        int flags) noexcept {
  int outcome = 0;
  int own_error = 0;
  const auto work = [&] {
    outcome = original::getnameinfo(address, size, host, host_size, service, service_size, flags);
    own_error = errno;
  };
  if (host == nullptr || (flags & NI_NUMERICHOST) != 0) {
    work();
  } else if (const int error = look_up_elsewhere(self, work); error != 0) {
    return as_lookup_error(self, error);
  }
  return outcome == EAI_SYSTEM ? as_lookup_error(self, own_error) : outcome;
}

hostent* hooked::gethostbyname(Cooperation& self, const char* name) noexcept {
  hostent* found = nullptr;
  int reason = NO_RECOVERY;
  look_up_elsewhere(self, [&] {
    found = original::gethostbyname(name);
    reason = h_errno;
  });
  h_errno = reason;
  return found;
}

int hooked::gethostbyname_r(Cooperation& self, const char* name, hostent* entry, char* buffer,
                            size_t size, hostent** found, int* reason) noexcept {
  *found = nullptr;
  *reason = NO_RECOVERY;
  int outcome = 0;
  const int error = look_up_elsewhere(
      self, [&] { outcome = original::gethostbyname_r(name, entry, buffer, size, found, reason); });
  self.answer(-(error + outcome));
  return error + outcome;
}

}  // namespace hearth::detail
