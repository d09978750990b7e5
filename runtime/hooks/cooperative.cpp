#include <pthread.h>

#include <cstdio>
#include <hearth/blocking.hpp>
#include <hearth/cooperative.hpp>

#include "hooks/lender.hpp"
#include "hooks/trap.hpp"
#include "os/original.hpp"
#include "sched/wait.hpp"

namespace hearth::detail {
namespace {

class Loan {
 public:
  Loan(Lender& lender, Scheduler& scheduler) noexcept
      : lender_{lender}, scheduler_{scheduler}, is_counted_{!Worker::current()->has_spares()} {
    if (is_counted_) ++scheduler_.borrowers;
    lender_.begin_call();
  }
  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;
  ~Loan() {
    lender_.end_call();
    lender_.give_back();
    if (is_counted_) --scheduler_.borrowers;
  }

 private:
  Lender& lender_;
  Scheduler& scheduler_;
  bool is_counted_;
};

Result<void> run_on_a_thread(const std::string& why, void (*work)(void*), void* argument) {
  [[maybe_unused]] static const int said = std::fprintf(
      stderr, "hearth: cooperative() runs its calls as blocking() does, since %s\n", why.c_str());
  return blocking([=] { work(argument); });
}

// Never inlined, so that it keeps the address of no thread-local from before.
[[gnu::noinline]] void run_as(Lender& lender, void (*work)(void*), void* argument) {
  const Loan loan{lender, Worker::current()->scheduler()};
  work(argument);
}

// A condition waits in futex() just as a semaphore or a read-write lock does, but only a condition
// can be told that its time is up when it has given none.
class InCondition {
 public:
  InCondition() noexcept { caller_.is_in_condition = true; }
  InCondition(const InCondition&) = delete;
  InCondition& operator=(const InCondition&) = delete;
  ~InCondition() { caller_.is_in_condition = false; }

 private:
  Caller& caller_ = this_caller();
};

template <FunctionName Name, class... Arguments>
int wait_for_condition(Arguments... arguments) {
  const InCondition marked;
  return Original<Name, int(Arguments...)>{}(arguments...);
}

}  // namespace

Result<void> run_cooperative(void (*work)(void*), void* argument) {
  if (const std::errc error = interruption(); error != no_error) {
    give_way();
    return error;
  }
  const Worker* worker = fiber_worker();
  if (worker == nullptr || worker->identity != nullptr ||
      worker->scheduler().is_in_forked_child()) {
    work(argument);
    return {};
  }
  if (const std::optional<std::string>& refusal = catch_system_calls())
    return run_on_a_thread(*refusal, work, argument);
  Lender* lender = nullptr;
  try {
    lender = &Lender::borrow();
  } catch (const std::system_error& error) {
    return error.code();
  }
  run_as(*lender, work, argument);
  give_way();
  return {};
}

}  // namespace hearth::detail

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

extern "C" int pthread_cond_wait(pthread_cond_t* condition, pthread_mutex_t* mutex) {
  return hearth::detail::wait_for_condition<"pthread_cond_wait">(condition, mutex);
}

extern "C" int pthread_cond_timedwait(pthread_cond_t* condition, pthread_mutex_t* mutex,
                                      const timespec* time) {
  return hearth::detail::wait_for_condition<"pthread_cond_timedwait">(condition, mutex, time);
}

extern "C" int pthread_cond_clockwait(pthread_cond_t* condition, pthread_mutex_t* mutex,
                                      clockid_t clock, const timespec* time) {
  return hearth::detail::wait_for_condition<"pthread_cond_clockwait">(condition, mutex, clock,
                                                                      time);
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
