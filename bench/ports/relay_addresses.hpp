// Where a relay and the back ends in grpc_load find each other. All use one port, on
// different loopback addresses, so that one free port is enough.
#pragma once

#include <string>
#include <vector>

#include "grpc/endpoints.hpp"

namespace relay {

inline std::string front_end(std::size_t port) { return "127.0.0.1:" + std::to_string(port); }

inline std::vector<std::string> back_ends(std::size_t port) {
  return {"127.0.0.2:" + std::to_string(port), "127.0.0.3:" + std::to_string(port)};
}

}  // namespace relay
