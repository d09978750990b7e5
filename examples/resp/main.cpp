// A server that speaks Redis's protocol, with a fiber for each connection.
#include <hearth/hearth.hpp>

#include "common/service.hpp"
#include "resp/session.hpp"

namespace {

constexpr const char* about =
    "Keeps strings and lists in memory, for any Redis client: GET, SET (without options), INCR,\n"
    "DEL, LPUSH, LLEN, BLPOP, PING, ECHO and QUIT, pipelined or not.\n"
    "A request may have up to 1 MiB in 1024 words. Time spent in BLPOP counts towards no limit.";

}  // namespace

int main(int argc, char** argv) try {
  example::Service service{.port = 6380};
  std::size_t memory_mib = 256;
  example::CommandLine flags{about};
  service.add_flags(flags);
  flags.add("max-memory-mib", "writes past this much data are refused", memory_mib, 1, 1U << 20U);
  if (!flags.parse(argc, argv)) return 0;

  resp::Store store{memory_mib << 20U};
  hearth::Runtime runtime{example::runtime_options()};
  service.serve(runtime, [&](hearth::Server& server, hearth::TcpStream& stream) {
    resp::Session{service, server, store, stream}.run();
  });
  return 0;
} catch (const std::exception& error) {
  return example::complain("resp_server", error);
}
