// Channels and locks, among fibers and plain threads.
#include <algorithm>
#include <atomic>
#include <deque>
#include <shared_mutex>

#include "stress/scenario.hpp"

namespace stress {
namespace {

using Message = std::size_t;
using Channels = std::deque<hearth::Channel<Message>>;

bool try_sending(Channels& channels, Message message, Dice& dice) {
  const MaybeDeadline limit{dice};
  hearth::Channel<Message>& channel = channels[dice.below(2)];
  if (dice.one_in(5)) return channel.try_send(message).has_value();
  if (!dice.one_in(4)) return channel.send(message).has_value();
  bool sent = false;
  const auto note = [&](hearth::Result<void> outcome) { sent = outcome.has_value(); };
  hearth::select(hearth::on_send(channels[0], +message, note),
                 hearth::on_send(channels[1], +message, note));
  return sent;
}

hearth::Result<Message> try_receiving(Channels& channels, Dice& dice) {
  const MaybeDeadline limit{dice};
  if (dice.one_in(2)) return channels[dice.below(2)].recv_for(dice.moment());
  hearth::Result<Message> received = std::errc::timed_out;
  const auto note = [&](hearth::Result<Message> outcome) { received = outcome; };
  hearth::select(hearth::on_recv(channels[0], note), hearth::on_recv(channels[1], note));
  return received;
}

}  // namespace

std::uint64_t pass_messages(hearth::Runtime& runtime, Dice dice) {
  const std::size_t senders = 1 + dice.below(6);
  const std::size_t each = 1 + dice.below(400);
  constexpr std::array<std::size_t, 5> capacities{0, 0, 1, 16, hearth::unbounded};
  Channels channels;
  while (channels.size() < 2) channels.emplace_back(capacities[dice.below(capacities.size())]);
  std::vector<int> arrivals(senders * each);  // plain, so that ThreadSanitizer checks each handover
  hearth::WaitGroup undelivered{arrivals.size()};

  const auto receive = [&](Dice& own) {
    while (undelivered.count() != 0 &&
           !(hearth::this_fiber::is_fiber() && hearth::this_fiber::cancelled())) {
      if (const hearth::Result<Message> message = try_receiving(channels, own)) {
        require(++arrivals[*message] == 2, "a message came twice, or before it was sent");
        undelivered.done();
      }
      dawdle(own);
    }
  };
  Crew crew{runtime, dice};
  for (std::size_t i = 1 + dice.below(5); i > 0; --i) crew.add(receive);
  for (std::size_t s = 0; s < senders; ++s) {
    crew.add([&, s](Dice& own) {
      for (Message message = s * each; message < (s + 1) * each; ++message) {
        arrivals[message] = 1;
        while (!despite_faults([&] { return try_sending(channels, message, own); })) dawdle(own);
      }
    });
  }
  // Further receivers come, and are cancelled, until it is over.
  for (hearth::Task<void> extra; !undelivered.wait_for(dice.moment() * 4);)
    extra = crew.spawn(receive);
  for (hearth::Channel<Message>& channel : channels) channel.close();
  crew.join();
  require(!channels[0].try_recv() && !channels[1].try_recv(), "a message was doubled");
  return arrivals.size();
}

std::uint64_t take_locks(hearth::Runtime& runtime, Dice dice) {
  struct Guarded {
    hearth::Mutex mutex;
    hearth::ConditionVariable changed;
    std::size_t tokens = 0;
    hearth::SharedMutex shared;
    std::array<std::size_t, 2> twins{};
    hearth::Semaphore permits{2};
    std::atomic<int> inside{0};
  } all;

  // Each makes a token and then takes one, so none waits for ever unless a notification is lost.
  const auto trade = [&](Dice& own) {
    std::unique_lock lock{all.mutex, std::defer_lock};
    if (!lock.try_lock_for(own.moment())) lock.lock();
    ++all.tokens;
    all.changed.notify_one();
    lock.unlock();
    dawdle(own);
    lock.lock();
    for (bool has_token = false; !has_token;) {
      const MaybeDeadline limit{own};
      has_token = all.changed.wait(lock, [&] { return all.tokens > 0; }).has_value();
    }
    --all.tokens;
  };
  const auto write = [&](Dice& own) {
    std::unique_lock lock{all.shared, own.moment()};
    if (!lock) lock.lock();
    ++all.twins[0];
    dawdle(own);
    ++all.twins[1];
  };
  const auto read = [&](Dice& own) {
    while (!all.permits.acquire_for(own.moment())) {
    }
    require(++all.inside <= 2, "a semaphore gave out too many permits");
    const std::shared_lock lock{all.shared};
    dawdle(own);
    require(all.twins[0] == all.twins[1], "a reader saw half of a write");
    --all.inside;
    all.permits.release();
  };

  const std::size_t users = 2 + dice.below(8);
  const std::size_t turns = 1 + dice.below(60);
  Crew crew{runtime, dice};
  for (std::size_t i = 0; i < users; ++i) {
    crew.add([&](Dice& own) {
      for (std::size_t turn = 0; turn < turns; ++turn) {
        trade(own);
        write(own);
        read(own);
      }
    });
  }
  crew.join();
  require(all.tokens == 0 && all.twins[1] == users * turns, "an update was lost");
  require(all.permits.try_acquire() && all.permits.try_acquire() && !all.permits.try_acquire(),
          "a permit was lost");
  return 3 * users * turns;
}

}  // namespace stress
