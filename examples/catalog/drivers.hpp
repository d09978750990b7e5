// PostgreSQL's and memcached's own clients, in their blocking calls. Nothing here knows of fibers.
#pragma once

#include <libmemcached/memcached.h>
#include <libpq-fe.h>

#include <chrono>
#include <cstddef>
#include <memory>
#include <optional>
#include <string>

namespace catalog {

// Each call throws std::runtime_error with the driver's message, and then the connection is unfit.
class Database {
 public:
  explicit Database(const std::string& parameters);

  // The first column of the last statement's first row.
  std::string query(const std::string& sql);

  [[nodiscard]] int socket() const { return PQsocket(connection_.get()); }

 private:
  std::unique_ptr<PGconn, decltype(&PQfinish)> connection_;
};

class Cache {
 public:
  explicit Cache(std::size_t port);

  // For each wait of later calls.
  void set_timeout(std::chrono::milliseconds limit);

  std::optional<std::string> get(const std::string& key);
  void set(const std::string& key, const std::string& value, std::chrono::seconds lifetime);

 private:
  void check(memcached_return_t outcome) const;

  std::unique_ptr<memcached_st, decltype(&memcached_free)> client_;
};

}  // namespace catalog
