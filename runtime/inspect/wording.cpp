#include "inspect/wording.hpp"

#include "inspect/symbols.hpp"
#include "text/text.hpp"

namespace hearth {
namespace {

std::string in_words(std::chrono::nanoseconds time) {
  auto count = time.count();
  for (const char* unit : {" ns", " us", " ms"}) {
    if (count < 10'000) return std::to_string(count) + unit;
    count /= 1000;
  }
  return std::to_string(count) + " s";
}

std::string heading_of(const FiberInfo& fiber) {
  std::string line =
      fiber.id != 0 ? "fiber " + std::to_string(fiber.id) : "a fiber that takes no signal";
  if (!fiber.name.empty()) line += ' ' + detail::text::quote(fiber.name);
  if (fiber.state == FiberInfo::State::waiting) line += ": waiting for " + fiber.waits_for;
  if (fiber.state == FiberInfo::State::runnable) line += ": runnable";
  if (fiber.state == FiberInfo::State::running) line += ": running";
  if (fiber.duration.count() != 0) line += ", for " + in_words(fiber.duration);
  if (fiber.worker) line += "; worker " + std::to_string(*fiber.worker);
  if (const auto& stats = fiber.stats) {
    line += "; short sleep " + in_words(stats->short_sleep) + ", move cost " +
            in_words(stats->move_cost) + ", moves " + std::to_string(stats->moves);
  }
  return line + '\n';
}

}  // namespace

std::string detail::describe(std::span<const FiberInfo> fibers) {
  Symbols symbols;
  std::string text;
  for (const FiberInfo& fiber : fibers) {
    text.append(text.empty() ? "" : "\n").append(heading_of(fiber));
    for (const void* address : fiber.stack)
      text.append("    ").append(symbols.describe(address)) += '\n';
  }
  return text;
}

std::string FiberInfo::to_string() const { return detail::describe({this, 1}); }

}  // namespace hearth
