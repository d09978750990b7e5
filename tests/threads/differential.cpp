// differential SEED [COUNT] prints the transcript of COUNT random scenes.
#include "differential.hpp"

#include <semaphore.h>

#include <atomic>
#include <cstring>
#include <iostream>

namespace threads {

constexpr int interrupting_signal = SIGUSR1;
constexpr int restarting_signal = SIGUSR2;

// A thread that makes one call at a time.
class Actor {
 public:
  // The counts are thread-local, so a handler that runs on the wrong thread changes the transcript.
  struct Handled {
    static Handled& here() {
      thread_local Handled handled;
      return handled;
    }

    std::atomic<int> restarts;
    std::atomic<int> broken_pipes;
  };

  Actor() { answered_.wait(); }
  ~Actor() { ask({}); }

  bool busy() const { return static_cast<bool>(call_); }
  bool returned() const { return returned_; }

  void ask(Call call) {
    call_ = std::move(call);
    returned_ = false;
    asked_.post();
  }

  std::pair<long, std::string> collect() {
    answered_.wait();
    call_ = {};
    return {result_, description_};
  }

  void interrupt(int signal) {
    thread_.signal_until(signal, [&] { return returned(); });
  }

  void disturb() {
    const int enough = handled_->restarts + 3;
    thread_.signal_until(restarting_signal, [&] { return handled_->restarts >= enough; });
  }

  bool cancel() { return thread_.cancel(); }

 private:
  class Semaphore {
   public:
    Semaphore() { sem_init(&semaphore_, 0, 0); }
    void post() { sem_post(&semaphore_); }
    void wait() { must(TEMP_FAILURE_RETRY(sem_wait(&semaphore_))); }

   private:
    sem_t semaphore_{};
  };

  void serve() {
    handled_ = &Handled::here();
    answered_.post();
    for (asked_.wait(); call_; asked_.wait()) {
      settle();
      result_ = call_();
      description_ = result_ == -1 ? strerrorname_np(errno) : std::to_string(result_);
      if (handled_->broken_pipes.exchange(0) > 0) description_ += " and SIGPIPE";
      returned_ = true;
      answered_.post();
    }
  }

  Semaphore asked_;
  Semaphore answered_;
  Call call_;
  long result_ = 0;
  std::string description_;
  std::atomic<bool> returned_;
  Handled* handled_ = nullptr;
  Thread thread_{[this] { serve(); }};
};

Script::Script(uint64_t seed) : random_(seed) {
  for (auto& actor : actors_) actor = std::make_unique<Actor>();
}

Script::~Script() = default;

std::string Script::bytes(size_t size) {
  std::minstd_rand letters(random_());
  std::string text(size, 0);
  for (char& letter : text) letter = static_cast<char>('a' + (letters() % 26));
  return text;
}

// Each line is flushed, so that the transcript of a run that hangs ends at the guilty call.
void Script::note(const std::string& line) { std::cout << line << '\n' << std::flush; }

void Script::note_bytes(std::string_view bytes) {
  note("  bytes " + std::string(bytes.substr(0, 24)) + " hash " +
       std::to_string(std::hash<std::string_view>{}(bytes) % 1'000'000));
}

size_t Script::start(const Step& step) {
  size_t actor = below(actors);
  while (actors_.at(actor)->busy()) actor = (actor + 1) % actors;
  note("  t" + std::to_string(actor) + " " + step.label);
  actors_.at(actor)->ask(step.call);
  return actor;
}

long Script::finish(size_t actor) {
  const auto [result, description] = actors_.at(actor)->collect();
  note("  t" + std::to_string(actor) + "   = " + description);
  return result;
}

long Script::run(const Step& step) { return finish(start(step)); }

long Script::wait(const Step& step, const Step& release, Endings endings) {
  const size_t index = start(step);
  Actor& actor = *actors_.at(index);
  // The pauses vary so that the ending comes before the call, races with it, or finds it waiting.
  if (!one_in(4)) nap(pick({20us, 300us, 300us}));
  const Ending ending = endings[below(endings.size())];
  if (ending == Ending::restart_resumes) {
    note("  signals with SA_RESTART, which do not end the call");
    actor.disturb();
  }
  if (actor.returned()) note("  RETURNED EARLY");

  if (ending == Ending::cancel) {
    note(actor.cancel() ? "  cancelled" : "  NOT CANCELLED");
    actors_.at(index) = std::make_unique<Actor>();
    return -1;
  }
  if (ending == Ending::signal) {
    note("  signals");
    actor.interrupt(interrupting_signal);
  } else if (ending == Ending::restart_interrupts) {
    note("  signals with SA_RESTART");
    actor.interrupt(restarting_signal);
  } else {
    run(release);
  }
  return finish(index);
}

namespace {

void count_signal(int number) {
  if (number == restarting_signal) ++Actor::Handled::here().restarts;
  if (number == SIGPIPE) ++Actor::Handled::here().broken_pipes;
}

void install_handlers() {
  for (const int number : {interrupting_signal, restarting_signal, SIGPIPE}) {
    struct sigaction action{};
    action.sa_handler = count_signal;
    action.sa_flags = number == restarting_signal ? SA_RESTART : 0;
    must(sigaction(number, &action, nullptr));
  }
}

void play(uint64_t seed, size_t count) {
  Script script(seed);
  for (size_t scene = 0; scene < count; ++scene) {
    Script::note("scene " + std::to_string(scene));
    const auto rare = script.pick({full_buffer, broken_pipe, urgent_data, accepting, connecting,
                                   event_counter, regular_file, bad_transfers, futex_wait,
                                   futex_counts, bad_futexes, locks, sleeps});
    // The first two have far more cases than the others.
    script.pick({walk, walk, large_write, rare, rare, rare, rare})(script);
  }
  Script::note("end");
}

}  // namespace
}  // namespace threads

int main(int argc, char** argv) try {
  if (argc < 2 || argc > 3) throw std::invalid_argument("expected SEED [COUNT]");
  const uint64_t seed = std::stoull(argv[1]);
  const size_t count = argc > 2 ? std::stoul(argv[2]) : 100;
  threads::install_handlers();
  threads::on_thread([&] { threads::play(seed, count); });
} catch (const std::exception& error) {
  std::cerr << "differential: " << error.what() << '\n';
  return 2;
}
