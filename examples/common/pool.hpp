// A bounded pool of connections to one back end.
#pragma once

#include <cstddef>
#include <functional>
#include <hearth/hearth.hpp>
#include <memory>
#include <mutex>
#include <type_traits>
#include <utility>
#include <vector>

namespace example {

// `Connection::is_open()` says whether one is fit to use again.
template <class Connection>
class Pool {
 public:
  using Connect = std::function<hearth::Result<Connection>()>;

  Pool(std::size_t size, Connect connect) : places_{size}, connect_{std::move(connect)} {}

  // Returns the Result of `call` on a connection, waiting for one if all are in use. The back end
  // may have closed one that lay idle, so a call that fails on such a one is made again.
  template <class Call>
  std::invoke_result_t<Call, Connection&> use(Call call) {
    if (const hearth::Result<void> admitted = places_.acquire(); !admitted) return admitted.error();
    const auto release = [](hearth::Semaphore* places) { places->release(); };
    const std::unique_ptr<hearth::Semaphore, decltype(release)> place{&places_, release};
    for (std::unique_ptr<Connection> connection = take_idle();; connection.reset()) {
      const bool is_new = !connection;
      if (is_new) {
        hearth::Result<Connection> opened = connect_();
        if (!opened) return opened.error();
        connection = std::make_unique<Connection>(std::move(*opened));
      }
      auto result = call(*connection);
      const bool is_fit = connection->is_open();
      if (is_fit) put_back(std::move(connection));
      if (result || is_fit || is_new) return result;
    }
  }

 private:
  std::unique_ptr<Connection> take_idle() {
    const std::lock_guard lock{mutex_};
    if (idle_.empty()) return nullptr;
    std::unique_ptr<Connection> newest = std::move(idle_.back());
    idle_.pop_back();
    return newest;
  }

  void put_back(std::unique_ptr<Connection> connection) {
    const std::lock_guard lock{mutex_};
    idle_.push_back(std::move(connection));
  }

  hearth::Semaphore places_;
  Connect connect_;
  hearth::Mutex mutex_;
  std::vector<std::unique_ptr<Connection>> idle_;
};

}  // namespace example
