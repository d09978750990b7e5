// Boost.Fiber on pinned threads: round-robin, with parties dealt out by hand and pooled stacks; or
// work-stealing, which spins when idle.
#include <bit>
#include <boost/fiber/all.hpp>
#include <optional>

#include "live/programs.hpp"
#include "peers/native/peers.hpp"

namespace bench {
namespace {

namespace fibers = boost::fibers;

template <bool stealing>
struct OnBoostFiber {
  template <class T>
  class Channel {
   public:
    // It holds one less than its size, which is a power of two.
    explicit Channel(std::size_t capacity)
        : channel_{std::max<std::size_t>(2, std::bit_ceil(capacity))} {}

    bool send(const T& value) { return channel_.push(value) == fibers::channel_op_status::success; }

    std::optional<T> recv() {
      T value{};
      if (channel_.pop(value) != fibers::channel_op_status::success) return std::nullopt;
      return value;
    }

   private:
    fibers::buffered_channel<T> channel_;
  };

  static BlockingStream adopt(int /*socket*/) { throw Unsupported{"Boost.Fiber has no I/O"}; }

  static bool sleep_until(Instant time) {
    boost::this_fiber::sleep_until(time);
    return true;
  }

  static void yield() { boost::this_fiber::yield(); }

  static bool maybe_yield() {
    yield();
    return true;
  }

  // The pool is not safe between threads, so only fibers that never move can use it.
  static auto stacks() {
    if constexpr (stealing) {
      return fibers::fixedsize_stack{};
    } else {
      thread_local const fibers::pooled_fixedsize_stack pool;
      return pool;
    }
  }

  template <class F>
  static auto spawn(F fn) {
    return fibers::fiber{std::allocator_arg, stacks(), std::move(fn)};
  }
};

template <bool stealing>
void run_worker(Stage& stage, unsigned worker) {
  const serve::Cpus cpus = serve::own_cpus();
  serve::use_only({&cpus[worker % cpus.size()], 1});
  if (stealing)
    fibers::use_scheduling_algorithm<fibers::algo::work_stealing>(stage.job.shape.workers);
  for (const Stage::Actor& actor : stage.actors) {
    if (actor.party % stage.job.shape.workers == worker)
      fibers::fiber{std::cref(actor.run)}.detach();
  }
  fibers::promise<void> never;
  never.get_future().wait();
}

template <bool stealing>
[[noreturn]] void run_all(Stage& stage) {
  Programs<OnBoostFiber<stealing>>::prepare(stage);
  measure(stage, [&] {
    for (unsigned w = 0; w < stage.job.shape.workers; ++w) {
      std::thread{run_worker<stealing>, std::ref(stage), w}.detach();
    }
  });
}

}  // namespace

void run_on_boost_fiber(Stage& stage) { run_all<false>(stage); }

void run_on_stealing_boost_fiber(Stage& stage) {
  if (stage.job.shape.workers == 1) throw Unsupported{"work stealing needs two workers"};
  run_all<true>(stage);
}

}  // namespace bench
