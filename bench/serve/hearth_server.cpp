// hearth's server, as a user would write it. Its settings come from the environment.
#include <fmt/format.h>

#include <hearth/hearth.hpp>
#include <sstream>

#include "live/data_service.hpp"
#include "serve/servers.hpp"

namespace bench::serve {
namespace {

constexpr const char* plan_name = "HEARTH_BENCH_DATA";

std::optional<DataPlan> given_plan() {
  const char* text = std::getenv(plan_name);  // NOLINT(concurrency-mt-unsafe): no thread has begun
  if (text == nullptr) return std::nullopt;
  DataPlan plan;
  unsigned request = 0;
  unsigned keys = 0;
  Duration::rep wait = 0;
  std::istringstream{text} >> request >> plan.state >> wait >> keys >> plan.use.only_reads >>
      plan.by_hand;
  plan.request = static_cast<DataPlan::Request>(request);
  plan.wait = Duration{wait};
  plan.use.keys = static_cast<Keys>(keys);
  return plan;
}

// Serves a request before each write.
struct Working {
  auto read(std::span<std::byte> into) { return stream.read(into); }
  auto read_exact(std::span<std::byte> into) { return stream.read_exact(into); }
  auto write_all(std::span<const std::byte> answer) {
    service.serve(session);
    return stream.write_all(answer);
  }

  hearth::TcpStream& stream;
  DataService& service;
  DataService::Session session;
};

}  // namespace

std::string plan_variable(const DataPlan& plan) {
  return fmt::format("{}={} {} {} {} {:d} {:d}", plan_name, static_cast<unsigned>(plan.request),
                     plan.state, plan.wait.count(), static_cast<unsigned>(plan.use.keys),
                     plan.use.only_reads, plan.by_hand);
}

void serve_on_hearth(Reading reading) {
  const std::optional<DataPlan> plan = given_plan();
  hearth::Runtime runtime;
  DataService service{plan.value_or(DataPlan{}), runtime.workers()};
  const auto handle = [&](hearth::TcpStream stream) {
    if (!plan) return answer(stream, reading);
    Working working{stream, service, {*plan, static_cast<std::uint64_t>(stream.native_handle())}};
    answer(working, reading);
  };
  hearth::Server server{{.max_connections = 1'000'000}};
  auto listener = hearth::TcpListener::adopt(listener_fd).value();
  [[maybe_unused]] const auto serving =
      runtime.spawn([&] { server.serve(listener, handle).value(); });
  for (char ignored = 0; ::read(STDIN_FILENO, &ignored, 1) > 0;) {
    const hearth::Stats stats = runtime.stats();
    if (::write(STDOUT_FILENO, &stats, sizeof stats) < 0) break;
  }
  std::_Exit(0);
}

}  // namespace bench::serve
