#include "serve/servers.hpp"

#include <fmt/format.h>

#include <hearth/hearth.hpp>
#include <sstream>
#include <thread>

#include "common/names.hpp"
#include "live/data_service.hpp"
#include "live/stage.hpp"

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
  std::istringstream{text} >> request >> plan.state >> wait >> keys >> plan.only_reads >>
      plan.by_hand >> plan.steps_per_ns;
  plan.request = static_cast<DataPlan::Request>(request);
  plan.wait = Duration{wait};
  return plan;
}

// Serves one connection, on a fiber or on a thread.
class Answerer {
 public:
  Answerer(Reading reading, const std::optional<DataPlan>& plan, unsigned workers)
      : reading_{reading} {
    if (plan) service_.emplace(*plan, workers);
  }

  void operator()(auto stream) {
    const auto answer_after = [&](auto work) {
      reading_ == Reading::roomy ? answer_roomy(stream, work) : answer_exact(stream, work);
    };
    if (!service_) return answer_after([] {});
    DataService::Session session{service_->plan(),
                                 static_cast<std::uint64_t>(stream.native_handle())};
    answer_after([&] { service_->serve(session); });
  }

 private:
  Reading reading_;
  std::optional<DataService> service_;  // if the traffic asks for more than an echo
};

// As a user would write it. Its settings come from the environment.
[[noreturn]] void serve_on_hearth(Reading reading, const std::optional<DataPlan>& plan) {
  hearth::Runtime runtime;
  Answerer answer{reading, plan, runtime.workers()};
  const auto handle = [&](hearth::TcpStream stream) { answer(std::move(stream)); };
  hearth::Server server{{.max_connections = 1'000'000}};
  auto listener = hearth::TcpListener::adopt(listener_fd).value();
  [[maybe_unused]] const auto serving =
      runtime.spawn([&] { server.serve(listener, handle).value(); });
  while (receive<char>(STDIN_FILENO)) transmit(STDIN_FILENO, runtime.stats());
  std::_Exit(0);
}

// A thread for each connection, with blocking calls.
[[noreturn]] void serve_on_threads(Reading reading, const std::optional<DataPlan>& plan) {
  Answerer answer{reading, plan, 1};
  std::thread{[&] {
    for (;;) {
      BlockingStream stream{hearth::detail::os::Fd{::accept(listener_fd, nullptr, nullptr)}};
      if (stream.socket) std::thread{std::ref(answer), std::move(stream)}.detach();
    }
  }}.detach();
  run_until_input_ends();
}

}  // namespace

Reading parse_reading(std::string_view given) {
  return static_cast<Reading>(position_in(reading_names, "way to read", given));
}

// `--against` gives it to other builds, so it keeps a place for their choice of keys.
std::string plan_variable(const DataPlan& plan) {
  return fmt::format("{}={} {} {} 0 {:d} {:d} {}", plan_name, static_cast<unsigned>(plan.request),
                     plan.state, plan.wait.count(), plan.only_reads, plan.by_hand,
                     plan.steps_per_ns);
}

void serve_as(std::string_view name, Reading reading) {
  if (name == "bare-epoll") serve_on_bare_epoll();
  if (name == "threads") serve_on_threads(reading, given_plan());
  serve_on_hearth(reading, given_plan());
}

}  // namespace bench::serve
