// Asks every shard at once under one deadline, and hedges against a slow replica.
#include "Aggregator.h"

#include <algorithm>
#include <chrono>
#include <deque>
#include <hearth/hearth.hpp>
#include <sstream>

#include "Leaf.h"
#include "thrift/serve.hpp"

namespace {

using Hits = std::vector<search::Hit>;

constexpr hearth::ConnectionPoolOptions replica_limits{.max_connections = 64};

struct Reply {
  hearth::Result<Hits> hits;
};

struct LeafConnection {
  [[nodiscard]] bool is_quiet() const { return socket->is_quiet(); }

  // A refusal is a whole reply, so the connection is fit for more.
  hearth::Result<Reply> lookup(const std::string& term) {
    try {
      Hits hits;
      client.lookup(hits, term);
      return Reply{std::move(hits)};
    } catch (const apache::thrift::TApplicationException& refusal) {
      const bool is_busy = refusal.what() == hearth::thrift_overloaded;
      return Reply{is_busy ? std::errc::resource_unavailable_try_again
                           : std::errc::invalid_argument};
    } catch (const apache::thrift::TException&) {
      return std::errc::io_error;
    }
  }

  std::shared_ptr<hearth::ThriftTransport> socket;
  search::LeafClient client;
};

hearth::Result<LeafConnection> connect(const search::Settings& settings,
                                       const std::string& address) {
  return hearth::TcpStream::connect(address).transform([&](hearth::TcpStream stream) {
    const auto socket = std::make_shared<hearth::ThriftTransport>(std::move(stream));
    const auto layered = settings.transports()->getTransport(socket);
    return LeafConnection{socket, {search::Settings::protocols()->getProtocol(layered)}};
  });
}

bool is_refusal(const hearth::Result<Hits>& hits) {
  return hits.error() == std::errc::invalid_argument;
}

using Replica = hearth::ConnectionPool<LeafConnection>;
using Shard = std::deque<Replica>;

hearth::Result<Hits> lookup(Replica& replica, const std::string& term) {
  auto reply = replica.use_with_retry([&](LeafConnection& leaf) { return leaf.lookup(term); });
  if (!reply) return reply.error();
  return std::move(reply->hits);
}

// Asks the first replica, and the next whenever one fails or `hedge_after` passes. The first answer
// wins, and leaving the scope cancels the requests that are still out.
hearth::Result<Hits> ask(Shard& shard, const std::string& term,
                         std::chrono::milliseconds hedge_after) {
  hearth::Channel<hearth::Result<Hits>> outcomes{shard.size()};
  hearth::Scope requests;
  for (std::size_t asked = 0, failed = 0; failed < shard.size();) {
    if (asked < shard.size()) {
      requests.spawn([&, &replica = shard[asked++]] {
        outcomes.try_send(lookup(replica, term)).value();  // there is room for all
      });
    }
    const bool has_spare = asked < shard.size();
    auto outcome = has_spare ? outcomes.recv_for(hedge_after) : outcomes.recv();
    if (outcome && (*outcome || is_refusal(*outcome))) return std::move(*outcome);
    if (outcome) ++failed;
    if (!outcome && !has_spare) return outcome.error();
  }
  return std::errc::host_unreachable;
}

class AggregatorHandler : public search::AggregatorIf {
 public:
  void search(search::Answer& answer, const std::string& term, std::int32_t budget_ms) override {
    std::vector<hearth::Result<Hits>> found(shards.size());
    {
      const hearth::Deadline limit{std::chrono::milliseconds{budget_ms}};
      hearth::Scope scope;  // its children inherit the deadline
      for (std::size_t i = 0; i < shards.size(); ++i) {
        scope.spawn([&, i] { found[i] = ask(shards[i], term, hedge_after); });
      }
      scope.join();
    }
    if (std::ranges::all_of(found, is_refusal)) {
      throw std::invalid_argument{
          "the leaves refused the query, which may have up to 64 words of UTF-8"};
    }
    for (std::size_t i = 0; i < shards.size(); ++i) {
      if (found[i]) {
        answer.hits.insert(answer.hits.end(), found[i]->begin(), found[i]->end());
      } else {
        answer.missing_shards.push_back(static_cast<std::int32_t>(i));
      }
    }
    std::ranges::sort(answer.hits, {}, [](const search::Hit& hit) {
      return std::pair{-std::int64_t{hit.score}, hit.document};
    });
  }

  std::deque<Shard> shards;
  std::chrono::milliseconds hedge_after{10};
};

}  // namespace

int main(int argc, char** argv) try {
  search::Settings settings{9090};
  const auto handler = std::make_shared<AggregatorHandler>();
  std::vector<std::string> shards;
  example::CommandLine flags{
      "Serves search.thrift's Aggregator, in the binary protocol. A request may have up to 1 MiB."};
  settings.add_flags(flags);
  flags.add("shard", "one shard's replicas, as HOST:PORT,HOST:PORT; repeat it for each", shards);
  flags.add("hedge-ms", "how long to wait before asking another replica too", handler->hedge_after);
  if (!flags.parse(argc, argv)) return 0;
  if (shards.empty())
    throw std::invalid_argument{"name at least one --shard, where thrift_leaf runs"};

  for (const std::string& replicas : shards) {
    Shard& shard = handler->shards.emplace_back();
    std::istringstream list{replicas + ","};
    for (std::string address; std::getline(list, address, ',');) {
      example::check_address("--shard", address);
      shard.emplace_back([&settings, address] { return connect(settings, address); },
                         &LeafConnection::is_quiet, replica_limits);
    }
  }
  search::serve(settings, std::make_shared<search::AggregatorProcessor>(handler));
  return 0;
} catch (const std::exception& error) {
  return example::complain("thrift_aggregator", error);
}
