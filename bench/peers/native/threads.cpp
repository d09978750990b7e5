// A thread for each task, on as many CPUs as the others have workers.
#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>

#include "live/programs.hpp"
#include "peers/native/peers.hpp"

namespace bench {
namespace {

struct OnThreads {
  template <class T>
  class Channel {
   public:
    explicit Channel(std::size_t capacity) : capacity_{capacity} {}

    bool send(const T& value) {
      std::unique_lock lock{mutex_};
      room_.wait(lock, [this] { return values_.size() < capacity_; });
      values_.push_back(value);
      lock.unlock();
      news_.notify_one();
      return true;
    }

    std::optional<T> recv() {
      std::unique_lock lock{mutex_};
      news_.wait(lock, [this] { return !values_.empty(); });
      const T value = values_.front();
      values_.pop_front();
      lock.unlock();
      room_.notify_one();
      return value;
    }

   private:
    std::size_t capacity_;
    std::mutex mutex_;
    std::condition_variable room_;
    std::condition_variable news_;
    std::deque<T> values_;
  };

  static BlockingStream adopt(int socket) { return {hearth::detail::os::Fd{socket}}; }

  static bool sleep_until(Instant time) {
    std::this_thread::sleep_until(time);
    return true;
  }

  static void yield() { std::this_thread::yield(); }
  static bool maybe_yield() { return true; }

  template <class F>
  static auto spawn(F fn) {
    return std::jthread{std::move(fn)};
  }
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
