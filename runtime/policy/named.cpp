// Policies by name: hearth::Policy's parser and printer.
#include <algorithm>
#include <array>
#include <hearth/policy.hpp>
#include <stdexcept>
#include <type_traits>
#include <utility>

#include "policy/rules.hpp"
#include "text/text.hpp"

namespace hearth {
namespace {

using detail::policy::Rule;
using detail::policy::rule_names;
using detail::text::quote;
using Words = std::span<const std::string_view>;

constexpr Policy previous_first{.reservation = Policy::Reservation::off,
                                .groups = Policy::Groups::off,
                                .wait_warm = false,
                                .whole_cores = false,
                                .fast_cores = false,
                                .balance = false,
                                .pack = false,
                                .follow = false,
                                .kinds = false,
                                .homes = false,
                                .warm_first = false};

constexpr Policy reserve_only() {
  Policy policy = previous_first;
  policy.reservation = Policy::Reservation::soft;
  return policy;
}

constexpr Policy any_idle() {
  Policy policy = previous_first;
  policy.placement = Policy::Placement::any;
  return policy;
}

constexpr Policy never_migrate() {
  Policy policy = previous_first;
  policy.placement = Policy::Placement::fixed;
  policy.handoff = policy.steal = false;
  return policy;
}

constexpr auto policy_names = std::to_array<std::string_view>(
    {"default", "reserve-only", "previous-first", "any-idle", "never-migrate"});

constexpr std::array<Policy, policy_names.size()> named_policies{
    Policy{}, reserve_only(), previous_first, any_idle(), never_migrate()};

// A member of Policy, whose values are numbered as `choices` lists them.
struct Field {
  std::string_view name;
  Words choices;
  std::size_t (*get)(const Policy&);
  void (*set)(Policy&, std::size_t);
};

template <auto member>
constexpr Field field(std::string_view name, Words choices) {
  return {name, choices, [](const Policy& p) { return static_cast<std::size_t>(p.*member); },
          [](Policy& p, std::size_t value) {
            p.*member = static_cast<std::remove_reference_t<decltype(p.*member)>>(value);
          }};
}

constexpr auto switches = std::to_array<std::string_view>({"off", "on"});
constexpr auto placements = std::to_array<std::string_view>({"nearest", "any", "fixed"});
constexpr auto reservations = std::to_array<std::string_view>({"off", "soft", "strict"});
constexpr auto min_runs = std::to_array<std::string_view>({"off", "fixed", "scaled"});
constexpr auto groups = std::to_array<std::string_view>({"off", "balance", "wakeup"});

template <std::size_t number>
constexpr Field rule() {
  return {rule_names[number], switches,
          [](const Policy& p) { return static_cast<std::size_t>(has(p, Rule{number})); },
          [](Policy& p, std::size_t is_on) {
            if (has(p, Rule{number}) != (is_on != 0)) p.rules_off ^= 1U << number;
          }};
}

template <std::size_t... rules>
constexpr auto all_fields(std::index_sequence<rules...> /*numbers*/) {
  return std::array{field<&Policy::placement>("placement", placements),
                    field<&Policy::reservation>("reservation", reservations),
                    field<&Policy::min_run>("min_run", min_runs),
                    field<&Policy::groups>("groups", groups),
                    field<&Policy::handoff>("handoff", switches),
                    field<&Policy::wait_warm>("wait_warm", switches),
                    field<&Policy::siblings>("siblings", switches),
                    field<&Policy::whole_cores>("whole_cores", switches),
                    field<&Policy::fast_cores>("fast_cores", switches),
                    field<&Policy::steal>("steal", switches),
                    field<&Policy::balance>("balance", switches),
                    field<&Policy::spin>("spin", switches),
                    field<&Policy::pack>("pack", switches),
                    field<&Policy::follow>("follow", switches),
                    field<&Policy::kinds>("kinds", switches),
                    field<&Policy::homes>("homes", switches),
                    field<&Policy::warm_first>("warm_first", switches),
                    rule<rules>()...};
}

constexpr auto fields = all_fields(std::make_index_sequence<rule_names.size()>{});

std::size_t choose(const std::string& what, std::string_view given, Words choices) {
  if (const auto found = detail::text::find_name(given, choices)) return *found;
  throw std::invalid_argument{"unknown " + what + " " + quote(detail::text::trim(given)) +
                              "; choose " + detail::text::either(choices)};
}

void apply(Policy& policy, std::string_view setting) {
  std::array<std::string_view, fields.size()> field_names;
  std::ranges::transform(fields, field_names.begin(), &Field::name);
  const std::size_t equals = setting.find('=');
  const Field& field = fields[choose("policy field", setting.substr(0, equals), field_names)];
  const std::string name{field.name};
  if (equals == std::string_view::npos) {
    throw std::invalid_argument{"the policy field " + name + " needs a value; choose " +
                                detail::text::either(field.choices)};
  }
  field.set(policy, choose(name + " value", setting.substr(equals + 1), field.choices));
}

}  // namespace

std::vector<std::string_view> detail::policy::switch_names() {
  std::vector<std::string_view> names;
  for (const Field& field : fields) {
    if (field.choices.front() == "off") names.push_back(field.name);
  }
  return names;
}

Policy Policy::parse(std::string_view text) {
  std::size_t comma = text.find(',');
  Policy policy = named_policies[choose("policy", text.substr(0, comma), policy_names)];
  while (comma != std::string_view::npos) {
    text.remove_prefix(comma + 1);
    comma = text.find(',');
    apply(policy, text.substr(0, comma));
  }
  return policy;
}

std::span<const std::string_view> Policy::names() noexcept { return policy_names; }

std::string Policy::to_string() const {
  std::string shortest;
  for (std::size_t base = 0; base < named_policies.size(); ++base) {
    std::string text{policy_names[base]};
    for (const Field& field : fields) {
      if (field.get(*this) == field.get(named_policies[base])) continue;
      text.append(",").append(field.name).append("=").append(field.choices[field.get(*this)]);
    }
    const auto changes = [](const std::string& s) { return std::ranges::count(s, ','); };
    if (base == 0 || changes(text) < changes(shortest)) shortest = std::move(text);
  }
  return shortest;
}

}  // namespace hearth
