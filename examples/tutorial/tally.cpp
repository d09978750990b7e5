#include <csignal>
#include <iostream>

#include "service.hpp"

int main(int argc, char** argv) try {
  hearth::Runtime runtime;
  Service service;
  auto listener = hearth::TcpListener::bind(argc > 1 ? argv[1] : "127.0.0.1:7000").value();
  auto signals = hearth::Signals::catching({SIGINT, SIGTERM}).value();
  std::cerr << "listening on " << listener.local_address().to_string() << '\n';
  runtime.run([&] {
    const auto stopper = hearth::spawn([&] {
      if (signals.wait()) service.server.shutdown();
    });
    service.server.serve(listener, [&](hearth::TcpStream stream) { service.talk(stream); }).value();
  });
} catch (const std::exception& error) {
  std::cerr << "tally: " << error.what() << '\n';
  return 1;
}
