#include "serve/load.hpp"

#include <netinet/in.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <atomic>
#include <cerrno>
#include <deque>
#include <future>
#include <optional>
#include <span>
#include <string>

#include "common/random.hpp"
#include "live/stage.hpp"
#include "os/clock.hpp"
#include "os/fd.hpp"
#include "os/thread.hpp"
#include "serve/echo.hpp"

namespace bench::serve {
namespace {

using namespace std::chrono_literals;
using hearth::detail::never;
namespace os = hearth::detail::os;

constexpr Duration server_timeout = 30s;
constexpr Duration look_up_period = 2ms;     // at what the conductor says
constexpr unsigned connecting_at_once = 64;  // well within any listener's backlog
constexpr std::size_t shortest_request = 16;
constexpr std::size_t longest_request = 512;

// A body is a random stretch of this, so no two are likely to be alike.
std::string_view noise() {
  constexpr std::size_t offsets = 16384;
  static const std::string bytes = [] {
    std::string made(longest_request + offsets, '\0');
    for (Random random{1}; char& byte : made) byte = static_cast<char>(random.next());
    return made;
  }();
  return bytes;
}

[[noreturn]] void give_up(const char* what) {
  throw Unsupported{std::string{what} + ": " + std::generic_category().message(errno)};
}

// The client's end of one connection: it makes one request at a time, and checks every byte of each
// answer. Each call throws Unsupported, with the cause, if the server misbehaves.
class Connection {
 public:
  struct Answer {
    Instant due;  // when its request was
    bool is_refusal;
  };

  explicit Connection(const Protocol& protocol) noexcept : protocol_{&protocol} {}

  // Begins to connect. The socket must then be watched for edges.
  void open(const sockaddr_in& server) {
    socket_ =
        hearth::detail::os::Fd{::socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
    if (!socket_) give_up("the client cannot open another socket");
    prepare_tcp(fd());
    if (::connect(fd(), reinterpret_cast<const sockaddr*>(&server), sizeof server) != 0 &&
        errno != EINPROGRESS) {
      give_up("the client cannot connect");
    }
  }

  [[nodiscard]] int fd() const noexcept { return socket_.get(); }

  // Makes a request, which was due at that time, for flush() to send.
  void ask(Instant due, Random& random) {
    due_ = due;
    request_ = protocol_->request;
    if (!request_.empty()) return;
    const std::size_t size =
        shortest_request + random.below(longest_request - shortest_request + 1);
    for (std::size_t i = 0; i < prefix_bytes; ++i) request_ += static_cast<char>(size >> (8 * i));
    request_ += noise().substr(random.below(noise().size() - longest_request), size);
  }

  void flush() {
    if (sent_ == request_.size()) return;
    const long count = ::send(fd(), &request_[sent_], request_.size() - sent_, MSG_NOSIGNAL);
    if (count < 0 && errno != EAGAIN) give_up("a request could not be sent");
    sent_ += static_cast<std::size_t>(std::max(count, 0L));
  }

  // Reads what has come, and returns the answer once that is whole.
  std::optional<Answer> receive(std::span<char> scratch) {
    std::string_view received;
    do {
      partial_answer_ += received;
      const long count = ::recv(fd(), scratch.data(), scratch.size(), 0);
      if (count < 0 && errno != EAGAIN) give_up("an answer could not be read");
      if (count == 0) throw Unsupported{"it closed a connection"};
      received = {scratch.data(), static_cast<std::size_t>(std::max(count, 0L))};
    } while (received.size() == scratch.size());
    if (!partial_answer_.empty()) received = partial_answer_ += received;
    if (received.empty()) return std::nullopt;
    if (request_.empty()) throw Unsupported{"it gave a wrong answer"};

    const std::size_t size = protocol_->answer_size(received);
    if (size == 0 || size > received.size()) {
      if (partial_answer_.empty()) partial_answer_ = received;
      return std::nullopt;
    }
    const bool is_good = sent_ == request_.size() && is_right(received);
    if (size < received.size() || (!is_good && !protocol_->may_refuse))
      throw Unsupported{"it gave a wrong answer"};
    partial_answer_.clear();
    request_.clear();
    sent_ = 0;
    return Answer{due_, !is_good};
  }

 private:
  bool is_right(std::string_view answer) {
    if (protocol_->request.empty()) return answer == request_;
    if (first_answer_.empty() && answer.find(protocol_->expected) != std::string_view::npos)
      first_answer_ = answer;
    return answer == first_answer_;
  }

  const Protocol* protocol_;
  hearth::detail::os::Fd socket_;
  Instant due_;
  std::string request_;  // until it is answered
  std::size_t sent_ = 0;
  std::string partial_answer_;
  std::string first_answer_;
};

// What the thread that conducts a run tells the loops, and hears from them.
struct Cues {
  std::atomic<Instant> begin{never};  // of the measured time
  std::atomic<Instant> end{never};
  std::atomic<bool> is_over{false};
  std::atomic<unsigned> unproven{0};  // connections that have yet to be answered
};

class Loop {
 public:
  Loop(const Load& load, const sockaddr_in& server, Cues& cues, unsigned share, unsigned number)
      : load_{load},
        server_{server},
        cues_{cues},
        share_{share},
        random_{(load.seed << 16U) + number} {}

  void run() {
    use_only(load_.cpus);
    os::make_timeouts_precise();
    while (!cues_.is_over) {
      const Instant now = Clock::now();
      while (clients_.size() < share_ && clients_.size() - proven_ < connecting_at_once) add(now);
      if (cues_.begin.load() != never && !std::exchange(has_started_, true)) start(now);
      for (; next_arrival_ <= now; next_arrival_ += random_.exponential(mean_gap_))
        arrivals_.push_back(next_arrival_);
      send_arrivals(now);
      poll(std::min(next_arrival_ - Clock::now(), look_up_period));
    }
    const Instant end = std::min(cues_.end.load(), Clock::now());
    for (const Client& client : clients_) note_pause(client, end);
  }

  Histogram latencies;
  Duration longest_pause{};

 private:
  struct Client {
    Connection connection;
    Instant waiting_since = never;
    bool is_proven = false;
  };

  void add(Instant due) {
    Client& client = clients_.emplace_back(Client{Connection{load_.protocol}});
    connect(client);
    if (!load_.is_cold) ask(client, due, due);
    client.connection.flush();
  }

  void start(Instant now) {
    if (load_.rate) {
      mean_gap_ = from_nanos(1e9 * load_.connections / share_ / *load_.rate);
      next_arrival_ = now;
    }
    for (Client& client : clients_) {
      free_up(client, now);
      client.connection.flush();
    }
  }

  // The client has no request unanswered.
  void free_up(Client& client, Instant now) {
    if (!has_started_) return;
    load_.rate ? free_.push_back(&client) : ask(client, now, now);
  }

  void send_arrivals(Instant now) {
    for (; !arrivals_.empty() && !free_.empty(); arrivals_.pop_front()) {
      if (now - arrivals_.front() > 10 * load_.deadline) continue;
      Client& client = *std::exchange(free_[random_.below(free_.size())], free_.back());
      free_.pop_back();
      ask(client, arrivals_.front(), now);
      client.connection.flush();
    }
  }

  void ask(Client& client, Instant due, Instant now) {
    client.connection.ask(due, random_);
    client.waiting_since = now;
  }

  void connect(Client& client) {
    client.connection.open(server_);
    epoll_event event{.events = EPOLLIN | EPOLLOUT | EPOLLET, .data = {.ptr = &client}};
    ::epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, client.connection.fd(), &event);
  }

  // A closed loop needs no precise timer, and would pay for setting one at every wait.
  void poll(Duration limit) {
    long count = 0;
    if (load_.rate) {
      count = ::syscall(SYS_epoll_pwait2, epoll_.get(), events_.data(), events_.size(),
                        os::Timeout{limit}.get(), nullptr, 0);
      if (count < 0 && errno == ENOSYS) throw Unsupported{"an open loop needs Linux 5.11"};
    } else {
      count = ::epoll_wait(epoll_.get(), events_.data(), batch, has_started_ ? 10 : 1);
    }
    for (const epoll_event& event :
         std::span{events_}.first(static_cast<std::size_t>(std::max(count, 0L)))) {
      Client& client = *static_cast<Client*>(event.data.ptr);
      const auto answer =
          (event.events & EPOLLIN) != 0 ? client.connection.receive(scratch_) : std::nullopt;
      if (answer) count_answer(client, *answer, Clock::now());
      client.connection.flush();
      if ((load_.is_cold || answer) && !std::exchange(client.is_proven, true)) {
        ++proven_;
        --cues_.unproven;
      }
    }
  }

  void count_answer(Client& client, const Connection::Answer& answer, Instant now) {
    if (now >= cues_.begin.load() && now < cues_.end.load()) {
      if (!answer.is_refusal && now - answer.due <= load_.deadline) latencies.add(now - answer.due);
      note_pause(client, now);
    }
    client.waiting_since = never;
    free_up(client, now);
  }

  void note_pause(const Client& client, Instant now) {
    const Instant since = std::max(client.waiting_since, cues_.begin.load());
    if (since < now) longest_pause = std::max(longest_pause, now - since);
  }

  static constexpr int batch = 256;

  const Load& load_;
  const sockaddr_in& server_;
  Cues& cues_;
  unsigned share_;
  Random random_;
  os::Fd epoll_{::epoll_create1(EPOLL_CLOEXEC)};
  std::deque<Client> clients_;
  std::size_t proven_ = 0;
  bool has_started_ = false;
  Duration mean_gap_{};
  Instant next_arrival_ = never;
  std::array<epoll_event, batch> events_{};
  std::deque<Instant> arrivals_;  // that wait for a connection
  std::vector<Client*> free_;
  std::string scratch_ = std::string(256 << 10, '\0');
};

// Runs the loops, and ends them however the conductor leaves.
class Loops {
 public:
  Loops(const Load& load, const sockaddr_in& server) {
    const auto count = std::min(load.connections, static_cast<unsigned>(load.cpus.size()));
    cues.unproven = load.connections;
    for (unsigned i = 0; i < count; ++i) {
      all.emplace_back(load, server, cues, (load.connections + i) / count, i);
    }
    for (Loop& loop : all) runs_.push_back(std::async(std::launch::async, &Loop::run, &loop));
  }
  Loops(const Loops&) = delete;
  Loops& operator=(const Loops&) = delete;
  ~Loops() { cues.is_over = true; }

  void wait_until_all_are_answered(const Interrupt& interrupt) {
    for (const Instant limit = Clock::now() + server_timeout; cues.unproven != 0;) {
      if (Clock::now() > limit) throw Unsupported{"it left a connection unanswered for 30 s"};
      interrupt.wait(Clock::now() + look_up_period);
      for (std::future<void>& run : runs_) {
        if (run.wait_for(0s) == std::future_status::ready) run.get();
      }
    }
  }

  void stop() {
    cues.is_over = true;
    for (std::future<void>& run : runs_) run.get();
  }

  Cues cues;
  std::deque<Loop> all;

 private:
  std::vector<std::future<void>> runs_;
};

}  // namespace

Figures apply(const Load& load, const sockaddr_in& server, const Interrupt& interrupt,
              const std::function<void()>& mark) {
  Loops loops{load, server};
  loops.wait_until_all_are_answered(interrupt);
  const Window window = load.timing.from(Clock::now() + look_up_period);
  loops.cues.end = window.end;
  loops.cues.begin = window.begin;
  interrupt.wait(window.begin);
  mark();
  interrupt.wait(window.end);
  mark();
  loops.stop();

  Figures figures;
  Histogram latencies;
  for (const Loop& loop : loops.all) {
    latencies.merge(loop.latencies);
    figures.longest_pause = std::max(figures.longest_pause, loop.longest_pause);
  }
  figures.count(latencies, load.timing.measured);
  return figures;
}

}  // namespace bench::serve
