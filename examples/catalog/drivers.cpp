#include "catalog/drivers.hpp"

#include <cstdlib>
#include <stdexcept>

namespace catalog {
namespace {

[[noreturn]] void throw_error_of(PGconn* connection) {
  const std::string message = PQerrorMessage(connection);
  throw std::runtime_error{"PostgreSQL: " + message.substr(0, message.find('\n'))};
}

}  // namespace

Database::Database(const std::string& parameters)
    : connection_{PQconnectdb(parameters.c_str()), PQfinish} {
  if (PQstatus(connection_.get()) != CONNECTION_OK) throw_error_of(connection_.get());
}

std::string Database::query(const std::string& sql) {
  const std::unique_ptr<PGresult, decltype(&PQclear)> rows{PQexec(connection_.get(), sql.c_str()),
                                                           PQclear};
  if (PQresultStatus(rows.get()) != PGRES_TUPLES_OK) throw_error_of(connection_.get());
  return PQntuples(rows.get()) != 0 ? PQgetvalue(rows.get(), 0, 0) : "";
}

Cache::Cache(std::size_t port) : client_{memcached_create(nullptr), memcached_free} {
  if (!client_) throw std::bad_alloc{};
  check(memcached_server_add(client_.get(), "127.0.0.1", static_cast<in_port_t>(port)));
  check(memcached_behavior_set(client_.get(), MEMCACHED_BEHAVIOR_TCP_NODELAY, 1));
}

void Cache::set_timeout(std::chrono::milliseconds limit) {
  for (const auto wait : {MEMCACHED_BEHAVIOR_CONNECT_TIMEOUT, MEMCACHED_BEHAVIOR_POLL_TIMEOUT})
    check(memcached_behavior_set(client_.get(), wait, static_cast<std::uint64_t>(limit.count())));
}

std::optional<std::string> Cache::get(const std::string& key) {
  std::size_t size = 0;
  std::uint32_t flags = 0;
  memcached_return_t outcome{};
  const std::unique_ptr<char, decltype(&std::free)> value{
      memcached_get(client_.get(), key.data(), key.size(), &size, &flags, &outcome), std::free};
  if (outcome == MEMCACHED_NOTFOUND) return std::nullopt;
  check(outcome);
  return std::string{value.get(), size};
}

void Cache::set(const std::string& key, const std::string& value, std::chrono::seconds lifetime) {
  check(memcached_set(client_.get(), key.data(), key.size(), value.data(), value.size(),
                      lifetime.count(), 0));
}

void Cache::check(memcached_return_t outcome) const {
  if (outcome != MEMCACHED_SUCCESS) {
    throw std::runtime_error{std::string{"memcached: "} +
                             memcached_strerror(client_.get(), outcome)};
  }
}

}  // namespace catalog
