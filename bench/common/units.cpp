#include "common/units.hpp"

#include <fmt/format.h>

#include <array>
#include <charconv>
#include <cmath>
#include <span>
#include <stdexcept>

#include "text/text.hpp"

namespace bench {
namespace {

namespace text = hearth::detail::text;

struct Unit {
  std::string_view name;
  double scale;
};

struct Quantity {
  std::span<const Unit> units;
  double most;
  std::string_view advice;
};

double parse(std::string_view given, const Quantity& quantity) {
  const std::string_view trimmed = text::trim(given);
  const char* end = trimmed.end();
  double number = 0;
  const auto [rest, error] = std::from_chars(trimmed.begin(), end, number);
  if (error == std::errc{} && number >= 0) {
    for (const Unit& unit : quantity.units) {
      const bool matches = text::find_name({rest, end}, {&unit.name, 1}).has_value();
      if (matches && number * unit.scale <= quantity.most) return number * unit.scale;
    }
    if (number == 0 && rest == end) return 0;
  }
  throw std::invalid_argument{fmt::format("{} is not {}", text::quote(given), quantity.advice)};
}

// Three significant digits, in the largest unit that the value fills.
std::string format(double value, std::span<const Unit> units) {
  const Unit* unit = units.data();
  for (const Unit& larger : units) {
    if (value >= larger.scale * 0.9995) unit = &larger;
  }
  const double scaled = value / unit->scale;
  return scaled >= 999.5 ? fmt::format("{:.0f}{}", scaled, unit->name)
                         : fmt::format("{:.3g}{}", scaled, unit->name);
}

constexpr double kib = 1024;

constexpr auto rate_units =
    std::to_array<Unit>({{"", 1}, {"/s", 1}, {"k", 1e3}, {"k/s", 1e3}, {"m", 1e6}, {"m/s", 1e6}});

}  // namespace

Duration parse_duration(std::string_view text) {
  static constexpr auto units = std::to_array<Unit>(
      {{"ns", 1}, {"us", 1e3}, {"µs", 1e3}, {"μs", 1e3}, {"ms", 1e6}, {"s", 1e9}, {"min", 60e9}});
  return from_nanos(std::round(
      parse(text, {units, 3600e9, "a time of up to an hour, such as 50us, 20ms or 2s"})));
}

std::size_t parse_size(std::string_view text) {
  constexpr double mib = kib * kib;
  constexpr double gib = mib * kib;
  static constexpr auto units = std::to_array<Unit>({{"", 1},
                                                     {"b", 1},
                                                     {"k", kib},
                                                     {"kb", kib},
                                                     {"kib", kib},
                                                     {"m", mib},
                                                     {"mb", mib},
                                                     {"mib", mib},
                                                     {"g", gib},
                                                     {"gb", gib},
                                                     {"gib", gib}});
  return static_cast<std::size_t>(
      std::round(parse(text, {units, gib, "a size of up to 1 GiB, such as 4096, 256KiB or 2MiB"})));
}

double parse_rate(std::string_view text) {
  const double rate =
      std::round(parse(text, {rate_units, 1e9, "a rate of up to 1000M, such as 500, 50k or 1.5M"}));
  if (rate < 1) throw std::invalid_argument{"a rate must be at least 1 a second"};
  return rate;
}

double parse_measured_rate(std::string_view text) {
  return parse(text, {rate_units, 1e15, "a number, such as 1234.5, 1,234 or 1.2k"});
}

std::string format_duration(Duration duration) {
  static constexpr auto units =
      std::to_array<Unit>({{" ns", 1}, {" us", 1e3}, {" ms", 1e6}, {" s", 1e9}});
  return format(nanos(duration), units);
}

std::string format_size(std::size_t bytes) {
  static constexpr auto units = std::to_array<Unit>(
      {{" B", 1}, {" KiB", kib}, {" MiB", kib * kib}, {" GiB", kib * kib * kib}});
  return format(static_cast<double>(bytes), units);
}

std::string format_rate(double per_second) {
  static constexpr auto units = std::to_array<Unit>({{"", 1}, {"k", 1e3}, {"M", 1e6}, {"G", 1e9}});
  return format(per_second, units);
}

}  // namespace bench
