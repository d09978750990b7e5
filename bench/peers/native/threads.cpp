// A thread for each task, on as many CPUs as the others have workers.
#include "live/programs.hpp"
#include "peers/native/peers.hpp"

namespace bench {
namespace {

struct OnThreads {
  static BlockingStream adopt(int socket) { return {hearth::detail::os::Fd{socket}}; }

  static bool sleep_until(Instant time) {
    std::this_thread::sleep_until(time);
    return true;
  }

  static bool maybe_yield() { return true; }
};

}  // namespace

void run_on_threads(Stage& stage) {
  if (stage.job.count > 20'000) throw Unsupported{"that is too many threads"};
  Programs<OnThreads>::prepare(stage);
  serve::Cpus cpus = serve::own_cpus();
  cpus.resize(std::min<std::size_t>(cpus.size(), stage.job.shape.workers));
  serve::use_only(cpus);
  measure(stage, [&] {
    for (const Stage::Actor& actor : stage.actors) std::thread{std::cref(actor.run)}.detach();
  });
}

}  // namespace bench
