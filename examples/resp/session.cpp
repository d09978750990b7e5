#include "resp/session.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

namespace resp {
namespace {

// Replies to pipelined requests are gathered up to this size.
constexpr std::size_t reply_batch = std::size_t{64} * 1024;

bool is_named(std::string_view word, std::string_view name) noexcept {
  return std::ranges::equal(word, name,
                            [](char given, char letter) { return (given | ' ') == letter; });
}

std::chrono::duration<double> parse_timeout(std::string_view text) {
  double seconds = -1;
  const char* stop = std::from_chars(text.begin(), text.end(), seconds).ptr;
  if (stop != text.end() || !std::isfinite(seconds) || seconds < 0) {
    throw Refusal{"ERR the timeout is not a number of seconds, 0 or more"};
  }
  return std::chrono::duration<double>{seconds == 0 ? HUGE_VAL : seconds};
}

}  // namespace

struct Session::Command {
  std::string_view name;
  std::size_t least;  // words, the name included
  std::size_t most;
  void (Session::*run)();
};

void Session::run() {
  while (is_open_ && service_.next_request_comes(server_, reader_) && read_request()) {
    if (!ticket_) ticket_.emplace(service_.admit());
    if (!words_.empty()) *ticket_ ? execute() : replies_.error("BUSY the server is overloaded");
    if (reader_.buffered().empty() || replies_.text().size() >= reply_batch) flush();
  }
  flush();
}

bool Session::read_request() {
  for (std::optional<hearth::Deadline> limit;;) {
    const std::span<const std::byte> held = reader_.buffered();
    const Parsed parsed =
        parse_request({reinterpret_cast<const char*>(held.data()), held.size()}, words_);
    if (parsed.state == Parsed::State::complete) return reader_.read_exact(parsed.size).has_value();
    if (parsed.state == Parsed::State::malformed) {
      replies_.error("ERR Protocol error: " + std::string{parsed.fault});
      return false;
    }
    if (!limit) limit.emplace(service_.request_time);
    if (!flush() || !reader_.peek(parsed.size)) return false;
  }
}

bool Session::flush() {
  ticket_.reset();
  if (replies_.text().empty()) return true;
  const hearth::Deadline limit{service_.request_time};
  const bool sent = stream_.write_all(std::as_bytes(std::span{replies_.text()})).has_value();
  replies_.clear();
  is_open_ = is_open_ && sent;
  return sent;
}

void Session::execute() try {
  static constexpr auto commands = std::to_array<Command>({
      {"get", 2, 2, &Session::get},
      {"set", 3, 3, &Session::set},
      {"incr", 2, 2, &Session::incr},
      {"del", 2, max_words, &Session::del},
      {"lpush", 3, max_words, &Session::lpush},
      {"llen", 2, 2, &Session::llen},
      {"blpop", 3, max_words, &Session::blpop},
      {"ping", 1, 2, &Session::ping},
      {"echo", 2, 2, &Session::ping},
      {"quit", 1, 1, &Session::quit},
      {"command", 1, max_words, &Session::describe_nothing},
  });
  for (const Command& command : commands) {
    if (!is_named(words_[0], command.name)) continue;
    if (words_.size() >= command.least && words_.size() <= command.most)
      return (this->*command.run)();
    throw Refusal{"ERR wrong number of arguments for '" + std::string{command.name} + "'"};
  }
  replies_.error("ERR unknown command '" + std::string{words_[0].substr(0, 64)} + "'");
} catch (const Refusal& refusal) {
  replies_.error(refusal.what());
}

void Session::get() { store_.get(words_[1], replies_); }

void Session::set() {
  store_.set(words_[1], words_[2]);
  replies_.status("OK");
}

void Session::incr() { replies_.integer(store_.increment(words_[1])); }

void Session::del() {
  replies_.integer(std::count_if(words_.begin() + 1, words_.end(),
                                 [this](std::string_view key) { return store_.erase(key); }));
}

void Session::lpush() {
  replies_.integer(store_.push_front(words_[1], std::span{words_}.subspan(2)));
}

void Session::llen() { replies_.integer(store_.length(words_[1])); }

void Session::ping() { words_.size() == 1 ? replies_.status("PONG") : replies_.bulk(words_[1]); }

void Session::quit() {
  replies_.status("OK");
  is_open_ = false;
}

// redis-cli asks for the commands' documentation when it starts.
void Session::describe_nothing() { replies_.array(0); }

void Session::blpop() {
  const std::chrono::duration<double> timeout = parse_timeout(words_.back());
  // Copied, since reading on while waiting moves the request's bytes.
  const std::vector<std::string> keys{words_.begin() + 1, words_.end() - 1};
  const Store::Waiter waiter;
  hearth::Future<Store::Popped> future = waiter.get_future();
  const auto leave_queues = [&](const Store::Waiter* leaving) {
    for (const std::string& key : keys) store_.leave_queue(key, *leaving);
  };
  const std::unique_ptr<const Store::Waiter, decltype(leave_queues)> queued{&waiter, leave_queues};
  try {
    for (const std::string& key : keys) store_.pop_front_or_queue(key, waiter);
  } catch (const Refusal&) {
    waiter.set_exception(std::current_exception());  // unless an earlier key has answered
  }

  hearth::Result<Store::Popped> popped = future.try_get();
  if (!popped) popped = await(waiter, future, timeout);
  if (popped.error() == std::errc::message_size) {
    is_open_ = false;
    throw Refusal{"ERR Protocol error: over 1 MiB came while BLPOP was waiting"};
  }
  if (!popped) return replies_.no_array();
  replies_.array(2);
  replies_.bulk(popped->key);
  replies_.bulk(popped->value);
}

// A second fiber watches for the client to leave, so that no element is handed to a dead one.
hearth::Result<Store::Popped> Session::await(const Store::Waiter& waiter,
                                             hearth::Future<Store::Popped>& popped,
                                             std::chrono::duration<double> timeout) {
  if (flush()) {
    const hearth::Task<void> watcher = hearth::spawn([&] {
      hearth::Result<std::span<const std::byte>> more;
      do {
        more = server_.while_idle([&] { return reader_.peek(reader_.buffered().size() + 1); });
      } while (more);
      waiter.set_error(more.error());
    });
    hearth::Result<Store::Popped> outcome = popped.get_for(timeout);
    if (!popped.valid()) return outcome;
  }
  waiter.set_error(make_error_code(std::errc::timed_out));
  const hearth::Shield shield;  // a push may have won, and be about to deliver
  return popped.get();
}

}  // namespace resp
