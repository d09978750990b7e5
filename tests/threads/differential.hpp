// A script makes calls on several threads, as a seed directs, and prints what each returned.
//
// The transcript must not depend on timing. A script cannot know whether a call that it has handed
// to a thread has begun to wait, so whatever ends the wait must give the same result if it comes
// first. Only the directing thread draws random numbers or prints.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <random>
#include <span>
#include <vector>

#include "channel.hpp"

namespace threads {

// Returns a result, or -1 with `errno` set.
using Call = std::function<long()>;

struct Step {
  std::string label;
  Call call;
};

// How a script ends a wait.
enum class Ending {
  release,             // Another thread takes the step that the call waits for.
  signal,              // A handler without SA_RESTART interrupts the call.
  restart_interrupts,  // A handler with SA_RESTART does so too.
  restart_resumes,     // The call outlasts such handlers, and is then released.
  cancel,
};
using Endings = std::span<const Ending>;

inline constexpr std::array only_released{Ending::release};
inline constexpr std::array restartable{Ending::release, Ending::release, Ending::signal,
                                        Ending::restart_resumes, Ending::cancel};
inline constexpr std::array unrestartable{Ending::release, Ending::release, Ending::signal,
                                          Ending::restart_interrupts, Ending::cancel};
// Cancellation would leave it unknown whether such a call had moved any bytes.
inline constexpr std::array partly_done{Ending::release, Ending::signal,
                                        Ending::restart_interrupts};

class Actor;

class Script {
 public:
  static constexpr size_t actors = 4;

  explicit Script(uint64_t seed);
  ~Script();

  size_t below(size_t limit) { return random_() % limit; }
  bool one_in(size_t count) { return below(count) == 0; }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return std::data(choices)[below(choices.size())];
  }
  std::string bytes(size_t size);

  static void note(const std::string& line);
  static void note_bytes(std::string_view bytes);

  // Makes a call that ends by itself.
  long run(const std::string& label, Call call) { return run({label, std::move(call)}); }
  long run(const Step& step);

  // Makes a call that waits, and ends it in one of the given ways. Cancellation gives -1.
  long wait(const Step& step, const Step& release, Endings endings);

  // Hands a call to an idle thread, and later collects and prints its result.
  size_t start(const Step& step);
  long finish(size_t actor);

 private:
  std::mt19937_64 random_;
  std::array<std::unique_ptr<Actor>, actors> actors_;
};

// The families of calls that move bytes. Only the first two work on what is not a socket.
enum class Form { plain, vector, flagged, addressed, message };
Form pick_form(Script& script, Kind kind);
inline bool takes_flags(Form form) { return form > Form::vector; }

// The buffer must outlive the step.
Step receiving(Form form, int fd, std::string& buffer, int flags = 0);
Step sending(Form form, int fd, std::string bytes, int flags = 0);

// Uses poll, ppoll, select or epoll_wait. The result is the events that the call reported.
Step polling(Script& script, int fd, short events, int milliseconds);
// Uses fcntl or FIONBIO, on the descriptor or on a duplicate.
void set_nonblocking(Script& script, int fd, bool on);
void set_timeout(Script& script, int fd, int option, std::chrono::microseconds time);

// The scenes, of which a transcript is a random sequence.
void walk(Script& script);
void large_write(Script& script);
void full_buffer(Script& script);
void broken_pipe(Script& script);
void urgent_data(Script& script);
void accepting(Script& script);
void connecting(Script& script);
void event_counter(Script& script);
void regular_file(Script& script);
void bad_transfers(Script& script);
void futex_wait(Script& script);
void futex_counts(Script& script);
void bad_futexes(Script& script);
void locks(Script& script);
void sleeps(Script& script);

}  // namespace threads
