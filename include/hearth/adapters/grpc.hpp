/// @file
/// gRPC's servers and clients in straight-line code, on its callback API. Link gRPC++ 1.51 or
/// later. Deadlines and cancellation pass from a caller to a handler, and on to the calls that it
/// makes.
#pragma once

#include <hearth/adapters/grpc_client.hpp>
#include <hearth/adapters/grpc_server.hpp>
