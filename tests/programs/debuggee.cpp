// Fibers in known places, for debuggers and profilers. It stops itself with SIGTRAP if given
// "trap".
#include <array>
#include <csignal>
#include <hearth/hearth.hpp>
#include <iostream>
#include <string_view>

namespace {

[[gnu::noinline]] void parked_here(hearth::Event& parked) {
  parked.set();
  hearth::Channel<int>{0}.recv();
}

[[gnu::noinline]] void joining_here(hearth::Event& parked) {
  hearth::spawn({.name = "child\n$(x)"}, [&] { parked_here(parked); }).join();
}

[[gnu::noinline]] int overflowing_here(int depth) {
  const std::array<volatile char, 8000> frame{};
  return depth < 0 ? 0 : overflowing_here(depth + 1) + frame[0];
}

[[gnu::noinline]] void running_here(std::string_view mode) {
  if (mode == "overflow") overflowing_here(0);
  if (mode == "trap") static_cast<void>(std::raise(SIGTRAP));
  if (mode == "overrun") {
    std::vector<int> numbers(1);
    std::cout << *numbers.end().base() << '\n';
  }
  // It makes no calls, since perf cannot unwind from the last instruction of an unoptimised one.
  for (volatile int left = mode == "compute" ? 500'000'000 : 0; left > 0;) left = left - 1;
}

}  // namespace

int main(int argc, char** argv) try {
  hearth::Runtime runtime{hearth::Options{.workers = 1}};
  hearth::Event parked;
  const auto parent = runtime.spawn({.name = "parent"}, [&] { joining_here(parked); });
  parked.wait();
  runtime.run([] { hearth::this_fiber::sleep_for(std::chrono::milliseconds{20}); });
  runtime.spawn({.name = "runner"}, [&] { running_here(argc == 2 ? argv[1] : ""); }).join();
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
