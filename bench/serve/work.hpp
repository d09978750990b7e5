// What a server does before each answer, if its traffic asks for more than an echo.
#pragma once

#include <optional>
#include <string>

#include "live/data_service.hpp"
#include "serve/echo.hpp"

namespace bench::serve {

// The setting of a server's environment that gives it a plan, and that plan in the server.
std::string plan_variable(const DataPlan& plan);
std::optional<DataPlan> given_plan();

// One connection, on a fiber or on a thread. `service` is empty if there is no plan.
void answer(auto& stream, Reading reading, std::optional<DataService>& service) {
  const auto answer_after = [&](auto work) {
    reading == Reading::roomy ? answer_roomy(stream, work) : answer_exact(stream, work);
  };
  if (!service) return answer_after([] {});
  DataService::Session session{service->plan(), static_cast<std::uint64_t>(stream.native_handle())};
  answer_after([&] { service->serve(session); });
}

}  // namespace bench::serve
