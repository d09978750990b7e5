#include "os/helper.hpp"

#include <sys/epoll.h>

#include <algorithm>
#include <array>

#include "os/thread.hpp"

namespace hearth::detail::os {
namespace {

// Returns whether there was any.
bool drop_input(int fd) noexcept {
  std::array<char, 64> dropped{};
  return fd >= 0 && ::read(fd, dropped.data(), dropped.size()) > 0;
}

}  // namespace

Helper::Assignment::Assignment(Helper& helper, Chore chore)
    : helper_{helper}, chore_{std::move(chore)}, due_{chore_.input < 0 ? now() : never} {
  const std::lock_guard lock{helper_.mutex_};
  if (chore_.input >= 0) helper_.watch(chore_.input);
  helper_.assignments_.push_back(*this);
  helper_.alarm_.ring_now();
}

Helper::Assignment::~Assignment() {
  const std::lock_guard lock{helper_.mutex_};
  if (chore_.input >= 0) ::epoll_ctl(helper_.set_.get(), EPOLL_CTL_DEL, chore_.input, nullptr);
  helper_.assignments_.remove(*this);
}

Helper::Helper(const std::function<void()>& settle)
    : set_{Fd::own(::epoll_create1(EPOLL_CLOEXEC))} {
  watch(alarm_.fd());
  thread_ = start_thread("hearth-helper", settle, [this] {
    ask_for_short_slices();
    run();
  });
}

Helper::~Helper() {
  {
    const std::lock_guard lock{mutex_};
    is_stopping_ = true;
  }
  alarm_.ring_now();
  thread_.join();
}

void Helper::watch(int fd) const {
  epoll_event event{.events = EPOLLIN | EPOLLET, .data = {}};
  if (set_ && ::epoll_ctl(set_.get(), EPOLL_CTL_ADD, fd, &event) == 0) return;
  const int error = last_error();
  fail(error, "cannot create the helper thread's epoll set (it takes a descriptor)");
}

// To set the alarm may undo a bell's ring, which the second look then finds.
void Helper::run() noexcept {
  for (std::unique_lock lock{mutex_}; !is_stopping_;) {
    attend();
    const Instant due = next_due();
    alarm_.ring_in(due == never ? Duration::zero() : std::max(due - now(), Duration{1}));
    if (next_due() < due) continue;
    lock.unlock();
    epoll_event event{};
    ::epoll_wait(set_.get(), &event, 1, -1);
    lock.lock();
  }
}

// A look takes system calls, so it is made no more often than the most urgent chore could mind.
void Helper::attend_to_others() noexcept {
  if (now() - attended_at_ >= std::chrono::microseconds{100}) attend();
}

void Helper::attend() noexcept {
  attended_at_ = now();
  next_due();
  for (Assignment* each = assignments_.front(); each != nullptr; each = Assignments::after(*each)) {
    if (!each->is_under_way_ && (drop_input(each->chore_.input) || now() >= each->due_))
      step(*each);
  }
}

void Helper::step(Assignment& assignment) noexcept {
  const Chore& chore = assignment.chore_;
  if (chore.bell != nullptr) chore.bell->listener_ = &alarm_;
  assignment.is_under_way_ = true;
  const bool goes_on = chore.step();
  assignment.is_under_way_ = false;
  if (goes_on && chore.bell != nullptr) chore.bell->listener_ = nullptr;
  assignment.due_ = goes_on ? now() + chore.period : never;
}

// A chore whose bell has been rung falls due here.
Instant Helper::next_due() noexcept {
  Instant first = never;
  for (Assignment* each = assignments_.front(); each != nullptr; each = Assignments::after(*each)) {
    const Bell* bell = each->chore_.bell;
    if (each->due_ == never && bell != nullptr && bell->listener_ == nullptr)
      each->due_ = now() + each->chore_.period;
    first = std::min(first, each->due_);
  }
  return first;
}

}  // namespace hearth::detail::os
