// A service with a cache and a database behind it, on their unmodified blocking drivers.
#include <hearth/cooperative.hpp>
#include <hearth/hearth.hpp>
#include <stdexcept>

#include "catalog/catalog.hpp"
#include "common/service.hpp"

namespace {

constexpr const char* about =
    "Answers each line that holds a product's number from memcached, or else from PostgreSQL.\n"
    "The line METRICS gets Prometheus's text and an empty line. A line may have up to 64 bytes,\n"
    "its end included.";

// With a pool for each driver, a slow database does not hold up the cache.
catalog::Caller caller_for(const std::string& way, const char* driver, std::size_t connections) {
  if (way == "cooperative") return [](const auto& call) { return hearth::cooperative(call); };
  if (way != "blocking")
    throw std::invalid_argument{"--drivers takes cooperative or blocking, not \"" + way + "\""};
  const auto pool = std::make_shared<hearth::BlockingPool>(
      hearth::BlockingPoolOptions{.name = driver, .threads = static_cast<unsigned>(connections)});
  return [pool](const auto& call) { return pool->run(call); };
}

struct Front {
  void converse(hearth::Server& server, hearth::TcpStream& stream) const {
    hearth::BufferedReader reader{stream, catalog::max_request};
    while (service.next_request_comes(server, reader)) {
      const hearth::Result<std::string> reply = [&] {
        const hearth::Deadline limit{service.request_time};
        return reader.read_line().transform([&](std::string_view line) { return answer(line); });
      }();
      const hearth::Deadline limit{service.request_time};  // even LATE has to be sent
      if (!reply || !stream.write_all(std::as_bytes(std::span{*reply}))) return;
    }
  }

  [[nodiscard]] std::string answer(std::string_view request) const {
    if (request == "METRICS") return runtime.prometheus_text() + "\n";
    const hearth::Deadline limit{budget};
    const auto ticket = service.admit();
    return ticket ? products.answer(request) : "BUSY\n";
  }

  const example::Service& service;
  const hearth::Runtime& runtime;
  catalog::Catalog& products;
  std::chrono::milliseconds budget;
};

}  // namespace

int main(int argc, char** argv) try {
  example::Service service{.port = 7800};
  catalog::Settings settings;
  std::string way = "cooperative";
  std::chrono::milliseconds budget{1000};
  example::CommandLine flags{about};
  service.add_flags(flags);
  settings.add_flags(flags);
  flags.add("drivers", "cooperative, on the fibers, or blocking, on pools of threads", way);
  flags.add("budget-ms", "how long the cache and the database may take", budget);
  if (!flags.parse(argc, argv)) return 0;
  if (budget.count() == 0) throw std::invalid_argument{"--budget-ms is 0; choose 1 or more"};

  catalog::Catalog products{settings, caller_for(way, "cache", settings.cache_connections),
                            caller_for(way, "database", settings.database_connections)};
  hearth::Runtime runtime{example::runtime_options()};
  const Front front{service, runtime, products, budget};
  service.serve(runtime, std::bind_front(&Front::converse, &front));
  return 0;
} catch (const std::exception& error) {
  return example::complain("catalog_server", error);
}
