// Where grpc_threaded and the back ends in grpc_load find each other. All use one port, on
// different loopback addresses, so that one free port is enough.
#pragma once

#include <grpcpp/grpcpp.h>

#include <array>
#include <memory>
#include <string>

#include "relay.grpc.pb.h"

namespace relay {

inline std::string front_end(std::size_t port) { return "127.0.0.1:" + std::to_string(port); }

inline std::array<std::string, 2> back_ends(std::size_t port) {
  return {"127.0.0.2:" + std::to_string(port), "127.0.0.3:" + std::to_string(port)};
}

inline std::unique_ptr<Relay::Stub> stub_for(const std::string& address) {
  grpc::ChannelArguments direct;
  direct.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  return Relay::NewStub(
      grpc::CreateCustomChannel("ipv4:" + address, grpc::InsecureChannelCredentials(), direct));
}

}  // namespace relay
