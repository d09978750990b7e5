// The service's handler: a look in the cache, and after a miss a query. It runs on fibers or on
// threads, and only the way in which it calls a driver differs.
#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <hearth/hearth.hpp>
#include <memory>
#include <string>
#include <string_view>

#include "catalog/drivers.hpp"
#include "common/command_line.hpp"

namespace catalog {

inline constexpr std::size_t max_request = 64;

// Runs a call that blocks.
using Caller = std::function<hearth::Result<void>(const std::function<void()>&)>;

struct Settings {
  void add_flags(example::CommandLine& flags);

  std::string postgres = "host=127.0.0.1 user=postgres";
  std::size_t memcached_port = 11211;
  std::size_t database_connections = 64;
  std::size_t cache_connections = 64;
  std::size_t cache_seconds = 60;
  std::chrono::milliseconds query_time{};
  std::size_t work_us = 0;
};

class Catalog {
 public:
  Catalog(Settings settings, Caller call_cache, Caller call_database);

  // A request is a product's number. The answer is a line that starts with OK, BUSY, LATE or ERROR.
  std::string answer(std::string_view request);

 private:
  // Closing a connection blocks too, so it goes through the driver's caller.
  template <class Driver>
  using Connection = std::unique_ptr<Driver, std::function<void(Driver*)>>;

  hearth::Result<std::string> look_up(const std::string& product);
  hearth::Result<void> use_cache(const std::function<void(Cache&)>& call);
  hearth::Result<std::string> ask_database(const std::string& product);
  [[nodiscard]] std::string query_for(const std::string& product) const;

  Settings settings_;
  Caller call_cache_;
  Caller call_database_;
  hearth::ConnectionPool<Connection<Cache>> caches_;
  hearth::ConnectionPool<Connection<Database>> databases_;
  hearth::Inherited<std::uint64_t> request_number_;
  std::atomic<std::uint64_t> requests_{0};
};

}  // namespace catalog
