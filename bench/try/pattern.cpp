#include "try/pattern.hpp"

#include <fmt/format.h>

#include <optional>

#include "report/text.hpp"
#include "text/text.hpp"

namespace bench {
namespace {

// A group such as ([0-9.]+) stops short of the unit in "1.2ms", and of the thousands in "12,345".
std::string rest_of_number(const std::string& after) {
  static const std::regex rest{R"(((,\d{3})+(\.\d+)?(?!,?\d))?((k|K|M|ns|us|µs|ms|s)\b)?)"};
  std::smatch found;
  return std::regex_search(after, found, rest, std::regex_constants::match_continuous) ? found.str()
                                                                                       : "";
}

// Any other comma might be a decimal point, and stays to be refused.
std::string without_separators(std::string number) {
  static const std::regex in_thousands{R"(\s*[1-9]\d{0,2}(,\d{3})+([^,\d][^,]*)?)"};
  if (std::regex_match(number, in_thousands)) std::erase(number, ',');
  return number;
}

// Without a unit, 12.5 is parsed as 12.5 of `unit`.
Duration parse_time(const std::string& given, std::string_view unit) {
  const std::string_view number = hearth::detail::text::trim(given);
  const bool is_bare = number.find_last_of("0123456789.") + 1 == number.size();
  return parse_duration(fmt::format("{}{}", number, is_bare ? unit : ""));
}

}  // namespace

Pattern::Pattern(std::string flag, const std::string& text) : flag_{std::move(flag)}, text_{text} {
  try {
    expression_.assign(text);
  } catch (const std::regex_error& error) {
    throw std::invalid_argument{
        fmt::format("'{}' is not a regular expression: {}", printable(text), error.what())};
  }
  if (expression_.mark_count() == 0) {
    throw std::invalid_argument{
        fmt::format("'{}' has no parentheses round the number, as in 'Requests/sec: +([0-9.]+)'",
                    printable(text))};
  }
}

auto Pattern::read(const Command& command, auto parse) const {
  std::optional<std::string> last;
  for_each_line(command.output(), [&](const std::string& line) {
    for (std::sregex_iterator match{line.begin(), line.end(), expression_}, end; match != end;
         ++match) {
      last = match->str(1);
      if ((*match)[1].second == (*match)[0].second) *last += rest_of_number(match->suffix());
    }
  });
  const std::string pattern = fmt::format("{} '{}'", flag_, printable(text_));
  if (!last) throw command.failure("printed no line that matches " + pattern);
  try {
    return parse(without_separators(*last));
  } catch (const std::invalid_argument& error) {
    throw command.failure(fmt::format("printed a match for {}, but {}", pattern, error.what()));
  }
}

double Pattern::rate_in(const Command& command) const { return read(command, parse_measured_rate); }

Duration Pattern::time_in(const Command& command, std::string_view unit) const {
  return read(command, [unit](const std::string& given) { return parse_time(given, unit); });
}

}  // namespace bench
