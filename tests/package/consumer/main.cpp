// Touches each part of the library that has a dependency of its own.
#include <array>
#include <chrono>
#include <hearth/hearth.hpp>
#include <iostream>

#if defined(HWLOC_API_VERSION) || defined(LIB_URING_H) || defined(BOOST_CONFIG_HPP)
#error "the public headers must not include hearth's dependencies"
#endif

int main() try {
  hearth::Runtime runtime{hearth::Options{.workers = 2}};
  auto listener = hearth::TcpListener::bind("127.0.0.1:0").value();
  const hearth::Task<void> server = runtime.spawn([&] {
    hearth::this_fiber::sleep_for(std::chrono::microseconds{50});
    listener.accept()->write_all(std::array{std::byte{42}});
  });
  std::cout << runtime.run([&] {
    std::array<std::byte, 1> answer{};
    hearth::TcpStream::connect(listener.local_address())->read(answer);
    return std::to_integer<int>(answer[0]);
  }) << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
