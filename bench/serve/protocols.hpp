// What the load generator knows of each protocol.
#pragma once

#include <cstddef>
#include <span>
#include <string_view>

namespace bench::serve {

struct Protocol {
  std::string_view name;
  std::string_view description;

  // Of the answer with which the bytes begin, or zero if too few have come to tell.
  std::size_t (*answer_size)(std::string_view received);

  // With no request, each is a new message of serve/echo.hpp, and must come back unchanged.
  std::string_view request{};
  std::string_view expected{};  // in the first answer, which all the others must repeat
  bool may_refuse = false;      // with an answer that lacks it
};

// The first is `echo`.
std::span<const Protocol> protocols() noexcept;

}  // namespace bench::serve
