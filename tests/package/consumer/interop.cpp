// The installed package serves coroutines, Asio, loops and the settings for tests.
#include <atomic>
#include <boost/asio/io_context.hpp>
#include <chrono>
#include <hearth/adapters/asio.hpp>
#include <hearth/hearth.hpp>

int main() try {
  const hearth::Options options{.virtual_time = hearth::VirtualTime{}, .checked = true};
  hearth::Runtime runtime{options};
  const auto count = [] {
    std::atomic<int> sum = 0;
    hearth::parallel_for(0, 10, [&](int i) { sum += i; }).value();
    hearth::this_fiber::sleep_for(std::chrono::hours{1}).value();
    return sum.load();
  };
  boost::asio::io_context io;
  boost::asio::post(hearth::AsioExecutor{runtime, io.get_executor()}, hearth::use_fiber).value();
  io.run();
  return hearth::await(runtime.spawn(count)) == 45 ? 0 : 1;
} catch (const std::exception&) {
  return 1;
}
