// What a server does before each answer, if its traffic asks for more than an echo.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "live/data_service.hpp"
#include "serve/echo.hpp"

namespace bench::serve {

// The setting of a server's environment that gives it a plan, and that plan in the server.
std::string plan_variable(const DataPlan& plan);
std::optional<DataPlan> given_plan();

// One connection, on a fiber or on a thread. `service` is empty if there is no plan.
template <class Stream>
void answer_with_work(Stream& stream, Reading reading, std::optional<DataService>& service) {
  struct Working {
    auto read(std::span<std::byte> into) { return stream.read(into); }
    auto read_exact(std::span<std::byte> into) { return stream.read_exact(into); }
    auto write_all(std::span<const std::byte> answer) {
      service.serve(session);
      return stream.write_all(answer);
    }

    Stream& stream;
    DataService& service;
    DataService::Session session;
  };
  if (!service) return answer(stream, reading);
  const auto seed = static_cast<std::uint64_t>(stream.native_handle());
  Working working{stream, *service, {service->plan(), seed}};
  answer(working, reading);
}

}  // namespace bench::serve
