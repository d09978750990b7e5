#include <iostream>

#include "service.hpp"

int main() try {
  hearth::Runtime runtime{hearth::Options{.virtual_time = hearth::VirtualTime{}}};
  return runtime.run([] {
    Service service;
    auto ends = hearth::UnixStream::pair().value();
    const auto began = hearth::RuntimeClock::now();
    const std::string_view sent = "tea\ntea\ncof";  // and then nothing more
    ends.first.write_all(std::as_bytes(std::span{sent})).value();
    service.talk(ends.second);

    const auto took = hearth::RuntimeClock::now() - began;
    std::cout << "dropped after " << took / std::chrono::seconds{1} << " s\n";
    return took == std::chrono::seconds{10} && service.counts.add("tea") == 3 ? 0 : 1;
  });
} catch (const std::exception& error) {
  std::cerr << "tally_test: " << error.what() << '\n';
  return 1;
}
