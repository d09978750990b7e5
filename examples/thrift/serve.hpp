// The wire format that the leaf and the aggregator share, and their main loop.
#pragma once

#include <thrift/protocol/TBinaryProtocol.h>
#include <thrift/transport/TBufferTransports.h>

#include <csignal>
#include <hearth/adapters/thrift.hpp>
#include <memory>
#include <stdexcept>
#include <string>

#include "common/service.hpp"

namespace search {

namespace protocol = apache::thrift::protocol;
namespace transport = apache::thrift::transport;

inline constexpr std::int32_t max_message = 1 << 20;
inline constexpr std::int32_t max_list = 1 << 16;

struct Settings {
  explicit Settings(std::size_t port) { service.port = port; }

  void add_flags(example::CommandLine& flags) {
    service.add_flags(flags);
    flags.add("transport", "framed or buffered, for every connection", layer);
  }

  [[nodiscard]] std::shared_ptr<transport::TTransportFactory> transports() const {
    if (layer == "framed") return std::make_shared<transport::TFramedTransportFactory>();
    if (layer == "buffered") return std::make_shared<transport::TBufferedTransportFactory>();
    throw std::invalid_argument{"--transport takes framed or buffered, not \"" + layer + "\""};
  }

  static std::shared_ptr<protocol::TProtocolFactory> protocols() {
    return std::make_shared<protocol::TBinaryProtocolFactory>(max_message, max_list, true, true);
  }

  example::Service service;
  std::string layer = "framed";
};

// Until SIGINT or SIGTERM.
inline void serve(const Settings& settings,
                  const std::shared_ptr<apache::thrift::TProcessor>& processor) {
  const example::Service& service = settings.service;
  const auto transports = settings.transports();
  hearth::Signals signals = hearth::Signals::catching({SIGINT, SIGTERM}).value();
  hearth::Runtime runtime{example::runtime_options()};
  hearth::ThriftServer server{runtime,
                              processor,
                              service.listen(),
                              transports,
                              Settings::protocols(),
                              {.server = service.server_options(),
                               .max_message = max_message,
                               .idle_time = service.idle_time,
                               .request_time = service.request_time,
                               .admission = service.admission.get(),
                               .refuse_when_overloaded = service.refuses}};
  const hearth::Task<void> stopper = runtime.spawn([&] {
    signals.wait();
    server.stop();
  });
  server.serve();
}

}  // namespace search
