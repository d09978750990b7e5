// How a relay listens, and reaches its back ends. Nothing here needs hearth.
#pragma once

#include <grpcpp/grpcpp.h>

#include <cstddef>
#include <iostream>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "relay.grpc.pb.h"

namespace relay {

using Stubs = std::vector<std::unique_ptr<Relay::Stub>>;

inline std::unique_ptr<Relay::Stub> stub_for(const std::string& address) {
  grpc::ChannelArguments direct;
  direct.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  return Relay::NewStub(
      grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), direct));
}

inline Stubs stubs_for(const std::vector<std::string>& addresses) {
  Stubs stubs;
  for (const std::string& address : addresses) stubs.push_back(stub_for(address));
  return stubs;
}

// Listens on loopback, and prints where. By default gRPC would share a port that is in use.
inline std::unique_ptr<grpc::Server> serve(grpc::Service& service, std::size_t port) {
  const std::string address = "127.0.0.1:" + std::to_string(port);
  int bound = 0;
  std::unique_ptr<grpc::Server> server =
      grpc::ServerBuilder{}
          .AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0)
          .AddListeningPort(address, grpc::InsecureServerCredentials(), &bound)
          .RegisterService(&service)
          .BuildAndStart();
  if (!server) throw std::runtime_error{"cannot listen on " + address};
  std::cout << "listening on 127.0.0.1:" << bound << '\n' << std::flush;
  return server;
}

}  // namespace relay
