// The peers that are written in C++. `hearth-bench compare` and `serve` run this.
#include <boost/version.hpp>
#include <iostream>
#include <string_view>

#include "peers/native/peers.hpp"
#include "serve/echo.hpp"

int main(int argc, char** argv) try {
  if (argc == 3 && argv[1] == std::string_view{"--version"}) {
    if (!std::string_view{argv[2]}.starts_with("bare-"))
      std::cout << "Boost " << BOOST_VERSION / 100'000 << '.' << BOOST_VERSION / 100 % 1000 << '\n';
    return 0;
  }
  if (argc == 4 && argv[1] == bench::serve::server_command) {
    if (argv[2] == std::string_view{"asio"}) bench::serve_on_asio();
    bench::serve_on_bare_uring();
  }
  const std::string_view name = argc == 2 ? argv[1] : "";
  return bench::run_as_peer([name](bench::Stage& stage) {
    if (name == "boost-fiber") bench::run_on_boost_fiber(stage, false);
    if (name == "boost-fiber-stealing") bench::run_on_boost_fiber(stage, true);
    throw bench::Unsupported{"there is no such peer"};
  });
} catch (const std::exception& error) {
  return bench::status_after(error);
}
