// The HTTP example as it was before the port: the same handler with a thread for each connection,
// on Asio's blocking sockets and a pool of hiredis's blocking connections.
#include <boost/asio/ip/tcp.hpp>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

#include "common/service.hpp"
#include "http/handler.hpp"

namespace {

using boost::asio::ip::tcp;

class BlockingRedis {
 public:
  BlockingRedis(int port, std::size_t connections) {
    while (idle_.size() < connections) {
      idle_.emplace_back(redisConnect("127.0.0.1", port), redisFree);
      if (!idle_.back() || idle_.back()->err != 0) throw std::runtime_error{"cannot reach Redis"};
    }
  }

  gateway::Reply operator()(std::initializer_list<std::string_view> words) {
    std::array<const char*, 3> starts{};
    std::array<std::size_t, 3> sizes{};
    std::ranges::transform(words, starts.begin(), &std::string_view::data);
    std::ranges::transform(words, sizes.begin(), &std::string_view::size);
    std::unique_lock lock{mutex_};
    returned_.wait(lock, [this] { return !idle_.empty(); });
    Context context = std::move(idle_.back());
    idle_.pop_back();
    lock.unlock();
    void* reply = redisCommandArgv(context.get(), static_cast<int>(words.size()), starts.data(),
                                   sizes.data());
    lock.lock();
    idle_.push_back(std::move(context));
    lock.unlock();
    returned_.notify_one();
    return {static_cast<redisReply*>(reply), freeReplyObject};
  }

 private:
  using Context = std::unique_ptr<redisContext, decltype(&redisFree)>;

  std::mutex mutex_;
  std::condition_variable returned_;
  std::vector<Context> idle_;
};

void converse(tcp::socket socket, const gateway::Redis& redis) {
  boost::beast::flat_buffer buffer;
  const auto respond = [&](const auto& request) { return gateway::respond(request, redis); };
  while (gateway::exchange(socket, buffer, respond, [] { return false; })) {
  }
}

}  // namespace

int main(int argc, char** argv) try {
  std::size_t port = 0;
  std::size_t redis_port = 6379;
  example::CommandLine flags{"Serves the gateway's routes with a thread for each connection."};
  flags.add("port", "the port to listen on", port, 1, 65535);
  flags.add("redis-port", "Redis's, on 127.0.0.1", redis_port, 1, 65535);
  if (!flags.parse(argc, argv)) return 0;
  example::raise_descriptor_limit();

  BlockingRedis pool{static_cast<int>(redis_port), 64};
  const gateway::Redis redis = std::ref(pool);
  boost::asio::io_context context;
  tcp::acceptor acceptor{
      context, {boost::asio::ip::address_v4::loopback(), static_cast<std::uint16_t>(port)}};
  acceptor.set_option(tcp::no_delay{true});
  for (;;) std::thread{converse, acceptor.accept(), std::cref(redis)}.detach();
} catch (const std::exception& error) {
  return example::complain("http_threaded", error);
}
