// What /proc says of the processes under one, which are its children, theirs and so on.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "common/units.hpp"

namespace bench {

std::vector<pid_t> processes_under(pid_t root);

// It includes the time of those that have ended and been waited for.
Duration cpu_time_under(pid_t root);

// Whether any of them, but for a shell, has loaded a library of that name, or may have.
bool any_loads(pid_t root, std::string_view library);

// Whether anything listens on the port, for TCP or UDP. Without a port, whether one of those
// processes listens on any, or on a Unix socket. Unlike a connection, this goes unseen by a server.
bool listens(pid_t root, std::optional<std::uint16_t> port);

}  // namespace bench
