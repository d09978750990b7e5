#include "catalog/catalog.hpp"

#include <ctime>
#include <optional>
#include <stdexcept>

namespace catalog {
namespace {

using namespace std::chrono_literals;

std::chrono::nanoseconds time_left() { return hearth::Deadline::time_left().value_or(24h); }

// For a driver's own limit: it gives up just after the request does.
std::chrono::milliseconds timeout() {
  return std::chrono::ceil<std::chrono::milliseconds>(time_left()) + 1ms;
}

// A driver reports a deadline that has passed as it does any other failure.
Caller telling_timeouts(Caller call) {
  return [call = std::move(call)](const std::function<void()>& work) -> hearth::Result<void> {
    try {
      return call(work);
    } catch (const std::runtime_error&) {
      if (hearth::Deadline::has_passed()) return std::errc::timed_out;
      throw;
    }
  };
}

template <class Driver, class Where>
auto connector(const Caller& call, const Where& where) {
  using Connection = std::unique_ptr<Driver, std::function<void(Driver*)>>;
  const auto close = [&call](Driver* driver) {
    std::unique_ptr<Driver> closing{driver};
    const hearth::Deadline limit{100ms};
    static_cast<void>(call([&] { closing.reset(); }));
  };
  return [&call, &where, close]() -> hearth::Result<Connection> {
    std::unique_ptr<Driver> made;
    return call([&] { made = std::make_unique<Driver>(where); }).transform([&] {
      return Connection{made.release(), close};
    });
  };
}

// Stands in for rendering a page.
std::chrono::nanoseconds cpu_time() {
  timespec time{};
  ::clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds{time.tv_sec} + std::chrono::nanoseconds{time.tv_nsec};
}

// By the thread's own clock, so that requests which share a CPU take longer.
void compute_for(std::chrono::microseconds length) {
  if (length.count() == 0) return;
  for (const auto end = cpu_time() + length; cpu_time() < end;) {
  }
}

}  // namespace

void Settings::add_flags(example::CommandLine& flags) {
  flags.add("postgres", "libpq's parameters", postgres);
  flags.add("memcached-port", "memcached's port, on 127.0.0.1", memcached_port, 1, 65535);
  flags.add("database-connections", "the most to PostgreSQL", database_connections, 1, 10'000);
  flags.add("cache-connections", "the most to memcached", cache_connections, 1, 10'000);
  flags.add("cache-seconds", "how long an answer is kept; 0 keeps none", cache_seconds, 0, 86'400);
  flags.add("query-ms", "how long each query sleeps in the database", query_time);
  flags.add("work-us", "how long each request computes", work_us, 0, 1'000'000);
}

Catalog::Catalog(Settings settings, Caller call_cache, Caller call_database)
    : settings_{std::move(settings)},
      call_cache_{telling_timeouts(std::move(call_cache))},
      call_database_{telling_timeouts(std::move(call_database))},
      caches_{connector<Cache>(call_cache_, settings_.memcached_port),
              nullptr,
              {.max_connections = settings_.cache_connections}},
      databases_{connector<Database>(call_database_, settings_.postgres),
                 [](Connection<Database>& idle) { return hearth::is_quiet(idle->socket()); },
                 {.max_connections = settings_.database_connections}} {}

std::string Catalog::answer(std::string_view request) try {
  if (request.empty() || request.find_first_not_of("0123456789") != std::string_view::npos)
    return "ERROR a request is a product's number\n";
  const auto numbered = request_number_.set(++requests_);
  compute_for(std::chrono::microseconds{settings_.work_us});
  const hearth::Result<std::string> name = look_up(std::string{request});
  if (name) return "OK " + *name + "\n";
  if (name.error() == std::errc::resource_unavailable_try_again) return "BUSY\n";
  return name.error() == std::errc::timed_out ? "LATE\n" : "ERROR " + name.error().message() + "\n";
} catch (const std::runtime_error& error) {
  return "ERROR " + std::string{error.what()} + "\n";
}

hearth::Result<std::string> Catalog::look_up(const std::string& product) {
  std::optional<std::string> cached;
  const hearth::Result<void> asked = use_cache([&](Cache& cache) { cached = cache.get(product); });
  if (!asked) return asked.error();
  if (cached) return std::move(*cached);

  hearth::Result<std::string> name = ask_database(product);
  if (name && settings_.cache_seconds != 0) {
    const std::chrono::seconds lifetime{settings_.cache_seconds};
    static_cast<void>(use_cache([&](Cache& cache) { cache.set(product, *name, lifetime); }));
  }
  return name;
}

// libmemcached hides its socket, so a dead connection shows only in use, and the call is repeated.
hearth::Result<void> Catalog::use_cache(const std::function<void(Cache&)>& call) {
  std::exception_ptr failure;
  const auto attempt = [&](Connection<Cache>& cache) -> hearth::Result<void> {
    try {
      return call_cache_([&] {
        cache->set_timeout(timeout());
        call(*cache);
      });
    } catch (const std::runtime_error&) {
      failure = std::current_exception();
      return std::errc::io_error;
    }
  };
  const hearth::Result<void> outcome = caches_.use_with_retry(attempt);
  if (outcome.error() == std::errc::io_error) std::rethrow_exception(failure);
  return outcome;
}

// A query that the deadline cuts short costs its connection, so the wait for one gets only half of
// the time.
hearth::Result<std::string> Catalog::ask_database(const std::string& product) {
  auto database = [&] {
    const hearth::Deadline limit{time_left() / 2};
    return databases_.acquire();
  }();
  if (!database) return database.error();
  std::string name;
  const auto ask = [&, &connection = **database] { name = connection->query(query_for(product)); };
  if (const hearth::Result<void> asked = call_database_(ask); !asked) return asked.error();
  database->put_back();
  return name;
}

// This may run on a pool's thread, where the request's number and its time left are still known.
// The database shows the number in pg_stat_activity.
std::string Catalog::query_for(const std::string& product) const {
  return "/* request " + std::to_string(*request_number_.get()) + " */ " +
         "SET LOCAL statement_timeout = " + std::to_string(timeout().count()) +
         "; SELECT 'product ' || '" + product + "' FROM pg_sleep(" +
         std::to_string(settings_.query_time.count()) + " / 1000.0)";
}

}  // namespace catalog
