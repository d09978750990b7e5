#include <sys/resource.h>
#include <unistd.h>

#include <cfenv>
#include <coroutine>
#include <fstream>
#include <hearth/connection_pool.hpp>
#include <memory>
#include <vector>

#include "support/live.hpp"

// g++ warns of a coroutine whose types are in an unnamed namespace.
namespace hearth::test::coroutines {

// NOLINTBEGIN(misc-use-internal-linkage,readability-identifier-naming,readability-convert-member-functions-to-static,cppcoreguidelines-avoid-reference-coroutine-parameters)

// As coroutine libraries have it: it starts when awaited, and then transfers to its awaiter.
template <class T>
class Lazy {
 public:
  struct promise_type {
    struct Ending : std::suspend_always {
      [[nodiscard]] std::coroutine_handle<> await_suspend(
          std::coroutine_handle<promise_type> self) const noexcept {
        return self.promise().next;
      }
    };

    Lazy get_return_object() { return Lazy{Handle::from_promise(*this)}; }
    std::suspend_always initial_suspend() { return {}; }
    Ending final_suspend() noexcept { return {}; }
    void return_value(T result) { promise.set_value(std::move(result)); }
    void unhandled_exception() { promise.set_exception(std::current_exception()); }

    Promise<T> promise;
    std::coroutine_handle<> next = std::noop_coroutine();
  };
  using Handle = std::coroutine_handle<promise_type>;

  explicit Lazy(Handle handle) : handle_{handle} {}
  Lazy(Lazy&& other) noexcept : handle_{std::exchange(other.handle_, {})} {}
  ~Lazy() {
    if (handle_) handle_.destroy();
  }

  // Runs it to its first suspension.
  void start() { handle_.resume(); }

  auto operator co_await() && {
    struct Awaiter : std::suspend_always {
      [[nodiscard]] Handle await_suspend(std::coroutine_handle<> waiting) const {
        own.promise().next = waiting;
        return own;
      }
      [[nodiscard]] T await_resume() const {
        return own.promise().promise.get_future().try_get().value();
      }

      Handle own;
    };
    return Awaiter{{}, handle_};
  }

 private:
  Handle handle_;
};

// It starts at once, and frees itself.
struct Eager {
  struct promise_type {
    Eager get_return_object() { return {}; }
    std::suspend_never initial_suspend() { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { std::terminate(); }
  };
};

struct OnThread : std::suspend_always {
  explicit OnThread(std::thread& own) : thread{&own} {}
  OnThread(OnThread&&) = delete;

  void await_suspend(std::coroutine_handle<> waiting) const {
    *thread = std::thread{[waiting] {
      std::this_thread::sleep_for(5ms);
      waiting.resume();
    }};
  }
  [[nodiscard]] std::thread& await_resume() const { return *thread; }

  std::thread* thread;
};

// It completes only if the test resumes the handle that it is given.
struct Stalled {
  [[nodiscard]] bool await_ready() const { return false; }
  void await_suspend(std::coroutine_handle<> waiting) const { handed->set_value(waiting); }
  void await_resume() const { ++*completions; }

  const Promise<std::coroutine_handle<>>* handed;
  std::shared_ptr<int> completions = std::make_shared<int>(0);
};

Lazy<int> stall(const Promise<std::coroutine_handle<>>& handed, std::shared_ptr<int> completions) {
  const Stalled stalled{&handed, std::move(completions)};
  co_await stalled;
  co_return 0;
}

Lazy<std::unique_ptr<int>> add_tasks(Runtime& runtime, int count) {
  int sum = 0;
  for (int i = 1; i <= count; ++i) {
    Task<int> task = runtime.spawn([i] { return i; });
    if (i % 2 == 0) {
      sum += co_await task;
    } else {
      sum += co_await std::move(task);
    }
  }
  co_return std::make_unique<int>(sum);
}

template <class F>
Lazy<Result<int>> read_future(F& future, bool& is_on_fiber) {
  const Result<int> outcome = co_await future;
  is_on_fiber = this_fiber::is_fiber();
  co_return outcome;
}

Lazy<int> read_task(Task<int> task) { co_return co_await task; }

Lazy<int> call_after(SharedFuture<int> future, std::function<void()> then) {
  const Result<int> outcome = co_await future;
  then();
  co_return outcome.value();
}

Eager count_refusal(SharedFuture<int> future, int& refused, WaitGroup& ended) {
  try {
    co_await future;
  } catch (const std::exception&) {
    ++refused;
  }
  ended.done();
}

Eager hold_lease(ConnectionPool<int>& pool, bool misses_reply, Future<int> until, Event& ended) {
  Result<ConnectionPool<int>::Lease> lease = pool.acquire();
  if (misses_reply) static_cast<void>(Event{}.wait_for(1ms));
  co_await until;
  lease->put_back();
  ended.set();
}

Eager pass_on(Future<int> from, Promise<int> to) {
  const Result<int> count = co_await from;
  if (count) to.set_value(*count + 1);
}

Eager pass_on(Task<int> from, Promise<int> to) { to.set_value(co_await from + 1); }

Lazy<int> count_ready_futures(int count) {
  int sum = 0;
  for (int i = 0; i < count; ++i) {
    const Promise<int> promise;
    promise.set_value(1);
    const Result<int> one = co_await promise.get_future();
    sum += one.value();
  }
  co_return sum;
}

Lazy<int> total(hearth::Runtime& runtime) {
  hearth::Task<int> part = runtime.spawn([] { return 40; });
  co_return 2 + co_await part;
}

int from_a_fiber(hearth::Runtime& runtime) { return hearth::await(total(runtime)); }

// NOLINTEND(misc-use-internal-linkage,readability-identifier-naming,readability-convert-member-functions-to-static,cppcoreguidelines-avoid-reference-coroutine-parameters)

namespace {

// Returns the future at the end of `length` coroutines, each of which awaits the one before.
Future<int> chain_after(const Promise<int>& first, int length) {
  Future<int> last = first.get_future();
  for (int i = 0; i < length; ++i) {
    const Promise<int> next;
    pass_on(std::exchange(last, next.get_future()), next);
  }
  return last;
}

// Leaves room for `more` bytes, and returns the limit before.
rlimit limit_address_space(std::size_t more) {
  std::size_t pages = 0;
  std::ifstream{"/proc/self/statm"} >> pages;
  rlimit before{};
  ::getrlimit(RLIMIT_AS, &before);
  const rlimit tight{(pages * static_cast<std::size_t>(::getpagesize())) + more, before.rlim_max};
  ::setrlimit(RLIMIT_AS, &tight);
  return before;
}

}  // namespace

HEARTH_SUITE(Coroutines, 1U, 3U);

TEST_P(Coroutines, AwaitTasksAndAreAwaitedByFibersAndThreads) {
  EXPECT_EQ(*await(add_tasks(runtime(), 1000)), 500'500);
  EXPECT_EQ(run([&] { return *await(add_tasks(runtime(), 1000)); }), 500'500);
  EXPECT_EQ(run([&] { return from_a_fiber(runtime()); }), 42);
}

TEST_P(Coroutines, LeaveTheWorkerFreeAndOutlastADeadline) {
  std::thread thread;
  run([&] {
    await(std::suspend_never{});
    const Deadline limit{1ms};
    EXPECT_EQ(&await(OnThread{thread}), &thread);
    EXPECT_TRUE(this_fiber::is_fiber());
  });
  thread.join();

  const Promise<int> promise;
  auto waiter = runtime().spawn({.worker = 0}, [&] { return await(promise.get_future()).value(); });
  runtime().spawn({.worker = 0}, [&] { promise.set_value(7); }).join();
  EXPECT_EQ(waiter.join(), 7);
}

TEST_P(Coroutines, PassExceptionsOn) {
  const auto fail = []() -> int { throw std::range_error{"no"}; };
  EXPECT_THROW(await(read_task(runtime().spawn(fail))), std::range_error);
  EXPECT_THROW(await(read_task({})), std::logic_error);
  EXPECT_THROW(await(Future<int>{}), std::logic_error);
}

TEST_P(Coroutines, GoOnInAFiberOrElseInTheSetter) {
  const Promise<int> promise;
  const SharedFuture<int> future = promise.get_future();
  std::array<bool, 2> is_on_fiber{true, false};
  auto from_thread = read_future(future, is_on_fiber[0]);
  from_thread.start();
  auto from_fiber =
      runtime().spawn({.worker = 0}, [&] { return await(read_future(future, is_on_fiber[1])); });
  runtime().spawn({.worker = 0}, [] {}).join();
  promise.set_value(3);
  EXPECT_FALSE(is_on_fiber[0]);
  EXPECT_EQ(from_fiber.join().value(), 3);
  EXPECT_TRUE(is_on_fiber[1]);
}

TEST_P(Coroutines, InsideASetterMayWaitForAnotherReaderOrDestroyOne) {
  const Promise<int> promise;
  const SharedFuture<int> future = promise.get_future();
  Task<int> reader;
  std::optional second{call_after(future, [] { FAIL(); })};
  auto first = call_after(future, [&] {
    EXPECT_EQ(reader.join(), 3);
    second.reset();
  });
  first.start();
  second->start();
  reader = runtime().spawn({.worker = 0}, [&] { return future.get().value(); });
  runtime().spawn({.worker = 0}, [] {}).join();
  promise.set_value(3);
  EXPECT_FALSE(second);
}

TEST_P(Coroutines, InsideASetterHaveTheirOwnContext) {
  const Inherited<int> tenant;
  FiberLocal<int> local;
  const Promise<int> promise;
  bool has_gone_on = false;
  auto reader = call_after(promise.get_future(), [&] {
    EXPECT_EQ(*tenant.get(), 1);
    EXPECT_EQ(std::fegetround(), FE_UPWARD);
    EXPECT_FALSE(Deadline::current());
    EXPECT_TRUE(this_fiber::sleep_for(1us));
    EXPECT_EQ(std::exchange(*local, 1), 0);
    has_gone_on = true;
  });
  {
    const auto guard = tenant.set(1);
    std::fesetround(FE_UPWARD);
    reader.start();
    std::fesetround(FE_TONEAREST);
  }
  auto setter = runtime().spawn([&] {
    EXPECT_FALSE(this_fiber::sleep_for(forever));
    const auto guard = tenant.set(2);
    const Deadline limit{0s};
    *local = 2;
    promise.set_value(0);
    EXPECT_TRUE(has_gone_on);
    EXPECT_EQ(*tenant.get(), 2);
    EXPECT_EQ(std::fegetround(), FE_TONEAREST);
    EXPECT_TRUE(Deadline::has_passed() && this_fiber::cancelled());
    EXPECT_EQ(*local, 2);
  });
  setter.cancel();
  setter.join();
}

TEST_P(Coroutines, InAChainTakeLittleOfTheSettersStack) {
  constexpr int length = 10'000;
  const Promise<int> kept;
  Future<int> counted = chain_after(kept, length);
  run([&] {
    kept.set_value(0);
    EXPECT_EQ(counted.try_get(), length);
  });

  std::optional<Promise<int>> dropped{std::in_place};
  Future<int> broken = chain_after(*dropped, length);
  run([&] {
    dropped.reset();
    EXPECT_EQ(broken.try_get().error(), std::future_errc::broken_promise);
  });
}

TEST_P(Coroutines, InAChainOfFibersOrOfReadyFuturesTakeLittleStack) {
  run([] {
    const int length = scaled(1000);
    const Promise<int> first;
    Future<int> last = chain_after(first, length);
    for (int i = 0; i < length; ++i) {
      const Promise<int> next;
      pass_on(spawn([from = std::move(last)]() mutable { return from.get().value(); }), next);
      last = next.get_future();
    }
    first.set_value(0);
    EXPECT_EQ(last.get(), 2 * length);
    EXPECT_EQ(await(count_ready_futures(20'000)), 20'000);
  });
}

TEST_P(Coroutines, MayBeDestroyedWhileTheirTurnInAChainIsPutOff) {
  constexpr std::size_t length = 200;
  const std::vector<Promise<int>> turns(length + 1);
  std::vector<std::unique_ptr<Lazy<int>>> links(length + 1);
  std::size_t started = 0;
  for (std::size_t i = 0; i < length; ++i) {
    links[i] = std::make_unique<Lazy<int>>(call_after(turns[i].get_future(), [&, i] {
      ++started;
      turns[i + 1].set_value(0);
      links[i + 1].reset();
    }));
    links[i]->start();
  }
  turns[0].set_value(0);
  EXPECT_LT(started, length);
}

TEST_P(Coroutines, RaceTheSetter) {
  for (int round = 0; round < scaled(2000); ++round) {
    const Promise<int> promise;
    Future<int> future = promise.get_future();
    const auto setter = runtime().spawn([&] { promise.set_value(round); });
    bool is_on_fiber = false;
    const auto read = [&] { return await(read_future(future, is_on_fiber)).value(); };
    ASSERT_EQ(round % 2 == 0 ? read() : run(read), round);
  }
}

TEST_P(Coroutines, MayBeDestroyedWhileTheyWait) {
  const auto abandon = [&] {
    const Promise<int> promise;
    Future<int> future = promise.get_future();
    bool is_on_fiber = false;
    read_future(future, is_on_fiber).start();
    promise.set_value(1);
    EXPECT_EQ(future.get().value(), 1);

    bool was_cancelled = false;
    read_task(runtime().spawn([&] {
      was_cancelled = !this_fiber::sleep_for(forever);
      return 0;
    })).start();
    EXPECT_TRUE(was_cancelled);
  };
  abandon();
  run(abandon);
}

TEST_P(Coroutines, HearOfAShutdown) {
  const Promise<int> promise;
  Future<int> future = promise.get_future();
  bool is_on_fiber = false;
  auto reader = runtime().spawn([&] { return await(read_future(future, is_on_fiber)); });
  auto ended = runtime().spawn([] { return 5; });
  stop();
  EXPECT_EQ(reader.join().error(), std::errc::operation_canceled);
  EXPECT_EQ(await(ended), 5);
}

TEST_P(Coroutines, ThatNeverCompleteDoNotHoldUpTheRuntimesEnd) {
  const std::array<Promise<std::coroutine_handle<>>, 3> handed;
  const auto completions = std::make_shared<int>(0);
  std::array tasks{runtime().spawn([&] { await(Stalled{&handed.front()}); }),
                   runtime().spawn([&] { await(Stalled{&handed[1], completions}); }),
                   runtime().spawn([&] { await(stall(handed[2], completions)); })};
  const std::coroutine_handle<> late_awaiter = handed[1].get_future().get().value();
  const std::coroutine_handle<> late_coroutine = handed[2].get_future().get().value();
  stop();
  for (Task<void>& task : tasks) EXPECT_THROW(task.join(), std::system_error);

  EXPECT_EQ(completions.use_count(), 3);
  late_awaiter.resume();
  EXPECT_EQ(*completions, 0);
  late_coroutine.resume();
  EXPECT_EQ(*completions, 1);
  EXPECT_EQ(completions.use_count(), 1);
}

TEST_P(Coroutines, AreAwaitedToTheEndUnderAShield) {
  const std::array<Promise<std::coroutine_handle<>>, 2> handed;
  auto shielded = runtime().spawn([&] {
    const Shield shield;
    await(Stalled{&handed.front()});
  });
  const std::coroutine_handle<> waiting = handed[0].get_future().get().value();
  auto unshielded = runtime().spawn([&] {
    EXPECT_THROW(await(Stalled{&handed[1]}), std::system_error);
    waiting.resume();
  });
  stop();
  EXPECT_NO_THROW(shielded.join());
}

TEST_P(Coroutines, HearThatThereIsNoStackToGoOnWith) {
  if (!can_limit_address_space()) GTEST_SKIP() << "the address space cannot be limited";
  Options with = options();
  with.stack_size = std::size_t{64} << 20U;
  restart(with);
  run([] {
    constexpr int count = 50;
    const Promise<int> promise;
    const SharedFuture<int> future = promise.get_future();
    WaitGroup ended{count};
    int refused = 0;
    const auto before = limit_address_space(std::size_t{200} << 20U);
    for (int i = 0; i < count; ++i) count_refusal(future, refused, ended);
    ::setrlimit(RLIMIT_AS, &before);
    promise.set_value(1);
    EXPECT_TRUE(ended.wait());
    EXPECT_GT(refused, 0);
  });
}

TEST_P(Coroutines, RememberAWaitThatWasCutShortAndLearnNoneOfTheSetters) {
  const auto check = [] {
    for (const bool misses_reply : {false, true}) {
      ConnectionPool<int> pool{[] { return 1; }, nullptr};
      const Promise<int> promise;
      Event ended;
      hold_lease(pool, misses_reply, promise.get_future(), ended);
      std::thread{[&] {
        if (!misses_reply) static_cast<void>(Event{}.wait_for(1ms));
        promise.set_value(1);
      }}.join();
      ended.wait().value();
      EXPECT_EQ(pool.stats().discarded, misses_reply ? 1U : 0U);
    }
  };
  check();
  run(check);
}

TEST(CoroutinesDeathTest, ADeadlineThatEndsOnAnotherThreadIsNamed) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto carry_across = [] {
    auto limit = std::make_unique<Deadline>(1h);
    std::thread{[&] { limit.reset(); }}.join();
  };
  EXPECT_DEATH(carry_across(), "ended on another fiber or thread; hold none across a co_await");
}

}  // namespace hearth::test::coroutines
