// The peers that are written in C++. `hearth-bench compare` and `serve` run this.
#include <boost/version.hpp>
#include <iostream>
#include <string_view>

#include "peers/native/peers.hpp"
#include "serve/echo.hpp"

int main(int argc, char** argv) try {
  const std::string_view name = argc > 2 ? argv[1] : "";
  if (name == bench::serve::server_command) bench::serve_on_asio();
  const auto run = [&](bench::Stage& stage) {
    bench::run_on_boost_fiber(stage, name == "boost-fiber-stealing");
  };
  if (name.starts_with("boost-fiber")) return bench::run_as_peer(argv[2], run);
  std::cout << "Boost " << BOOST_VERSION / 100'000 << '.' << BOOST_VERSION / 100 % 1000 << '\n';
  return 0;
} catch (const std::exception& error) {
  return bench::status_after(error);
}
