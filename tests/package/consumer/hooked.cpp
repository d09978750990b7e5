// A deadline ends libc's poll() only if the hooks catch its system call.
#include <poll.h>

#include <chrono>
#include <hearth/cooperative.hpp>
#include <hearth/hearth.hpp>

int main() try {
  hearth::Runtime runtime;
  const auto wait = [] {
    const hearth::Deadline limit{std::chrono::milliseconds{1}};
    return ::poll(nullptr, 0, 5000);
  };
  return runtime.run([&] { return hearth::cooperative(wait).value(); }) == -1 ? 0 : 1;
} catch (const std::exception&) {
  return 1;
}
