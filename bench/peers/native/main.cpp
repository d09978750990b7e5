// The peers that are written in C++. `hearth-bench compare` and `serve` run this.
#include <iostream>
#include <string_view>

#include "os/thread.hpp"
#include "peers/native/peers.hpp"
#include "serve/protocol.hpp"

int main(int argc, char** argv) try {
  if (argc == 4 && argv[1] == bench::serve::server_command) {
    if (argv[2] == std::string_view{"asio"}) bench::serve_on_asio();
    bench::serve_on_bare_uring();
  }
  const std::string_view name = argc == 2 ? argv[1] : "";
  const bench::Job job = bench::read_job(std::cin);
  hearth::detail::os::make_timeouts_precise();
  bench::Stage stage{job};
  if (name == "pthreads") bench::run_on_threads(stage);
  if (name == "boost-fiber") bench::run_on_boost_fiber(stage, false);
  if (name == "boost-fiber-stealing") bench::run_on_boost_fiber(stage, true);
  if (name == "bare-uring") bench::run_on_bare_uring(stage);
  if (name == "bare-epoll") bench::run_on_bare_epoll(stage);
  throw bench::Unsupported{"there is no such peer"};
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return dynamic_cast<const bench::Unsupported*>(&error) != nullptr ? bench::cannot_run : 1;
}
