// One client's connection, from its first request to its last.
#pragma once

#include <chrono>
#include <hearth/hearth.hpp>
#include <optional>

#include "common/service.hpp"
#include "resp/protocol.hpp"
#include "resp/store.hpp"

namespace resp {

class Session {
 public:
  Session(const example::Service& service, hearth::Server& server, Store& store,
          hearth::TcpStream& stream)
      : service_{service}, server_{server}, store_{store}, stream_{stream} {}

  void run();

 private:
  struct Command;

  bool read_request();
  bool flush();
  void execute();

  void get();
  void set();
  void incr();
  void del();
  void lpush();
  void llen();
  void blpop();
  void ping();
  void quit();
  void describe_nothing();

  hearth::Result<Store::Popped> await(const Store::Waiter& waiter,
                                      hearth::Future<Store::Popped>& popped,
                                      std::chrono::duration<double> timeout);

  const example::Service& service_;
  hearth::Server& server_;
  Store& store_;
  hearth::TcpStream& stream_;
  hearth::BufferedReader<hearth::TcpStream> reader_{stream_, max_request};
  Words words_;
  Replies replies_;
  // One verdict serves the pipelined requests whose replies are sent together.
  std::optional<hearth::Result<example::Service::Ticket>> ticket_;
  bool is_open_ = true;
};

}  // namespace resp
