// Boost.Fiber on pinned threads: round-robin, with parties dealt out by hand; or
// work-stealing, which spins when idle.
#include <boost/fiber/all.hpp>

#include "live/programs.hpp"
#include "peers/native/peers.hpp"

namespace bench {
namespace {

namespace fibers = boost::fibers;

struct OnBoostFiber {
  static BlockingStream adopt(int /*socket*/) { throw Unsupported{"Boost.Fiber has no I/O"}; }

  static bool sleep_until(Instant time) {
    boost::this_fiber::sleep_until(time);
    return true;
  }

  static bool maybe_yield() {
    boost::this_fiber::yield();
    return true;
  }
};

void run_worker(Stage& stage, unsigned worker, bool stealing) {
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

}  // namespace

void run_on_boost_fiber(Stage& stage, bool stealing) {
  if (stealing && stage.job.shape.workers == 1)
    throw Unsupported{"work stealing needs two workers"};
  Programs<OnBoostFiber>::prepare(stage);
  measure(stage, [&] {
    for (unsigned w = 0; w < stage.job.shape.workers; ++w) {
      std::thread{run_worker, std::ref(stage), w, stealing}.detach();
    }
  });
}

}  // namespace bench
