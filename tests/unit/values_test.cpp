// The public value types: Result, Policy and Address.
#include <gmock/gmock.h>

#include <hearth/hearth.hpp>
#include <limits>
#include <memory>

#include "policy/rules.hpp"
#include "support/live.hpp"

namespace hearth::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

TEST(Result, HoldsAValueOrAnError) {
  const Result<int> value = 3;
  const Result<int> error = std::errc::timed_out;
  EXPECT_EQ(*value, 3);
  EXPECT_FALSE(value.error());
  EXPECT_FALSE(error.has_value());
  EXPECT_EQ(error.error(), std::errc::timed_out);
  EXPECT_EQ(error.value_or(7), 7);
  EXPECT_THROW(error.value(), std::system_error);
  EXPECT_THROW(Result<void>{std::errc::timed_out}.value(), std::system_error);
}

TEST(Result, Chains) {
  const auto half = [](int n) {
    return n % 2 == 0 ? Result<int>{n / 2} : std::errc::invalid_argument;
  };
  EXPECT_EQ(half(8).and_then(half).transform([](int n) { return n + 1; }), 3);
  EXPECT_EQ(half(6).and_then(half).error(), std::errc::invalid_argument);
  EXPECT_EQ(half(1).or_else([](std::error_code) { return Result<int>{9}; }), 9);
}

TEST(Result, TakesMoveOnlyValuesAndErrorCodesAsValues) {
  EXPECT_EQ(*Result<std::unique_ptr<int>>{std::make_unique<int>(4)}.value(), 4);
  EXPECT_TRUE(Result<std::error_code>{make_error_code(std::errc::timed_out)});
  EXPECT_FALSE((Result<std::error_code>{unexpect, std::errc::timed_out}));
}

TEST(Durations, SaturateAndRoundUp) {
  using Seconds = std::chrono::duration<double>;
  EXPECT_EQ(detail::saturate(std::chrono::hours::max()), detail::Duration::max());
  EXPECT_EQ(detail::saturate(std::chrono::hours::min()), 0ns);
  EXPECT_EQ(detail::saturate(Seconds{std::numeric_limits<double>::quiet_NaN()}), 0ns);
  EXPECT_EQ(detail::saturate(Seconds{1.2e-9}), 2ns);
  EXPECT_EQ(detail::later_by(detail::Instant{1s}, detail::Duration::max()), detail::never);
}

TEST(PolicyText, IgnoresCaseAndSpacesAndReadsBack) {
  const Policy policy = Policy::parse(" Default , Reservation = STRICT,handoff=off ");
  EXPECT_EQ(policy.reservation, Policy::Reservation::strict);
  EXPECT_FALSE(policy.handoff);
  EXPECT_EQ(policy.to_string(), "default,reservation=strict,handoff=off");
  for (const std::string_view name : Policy::names())
    EXPECT_EQ(Policy::parse(name).to_string(), name);
  EXPECT_EQ(Policy::parse("default"), Policy{});
}

TEST(PolicyText, EachSwitchChangesThePolicyInItsOwnWay) {
  std::string all = "default";
  for (const std::string_view name : detail::policy::switch_names()) {
    const std::string one = "default," + std::string{name} + "=off";
    EXPECT_EQ(Policy::parse(one).to_string(), one);
    const Policy before = Policy::parse(all);
    EXPECT_NE(Policy::parse(all.append(",").append(name).append("=off")), before) << name;
  }
  EXPECT_EQ(Policy::parse("default,contention=off,contention=off,contention=on"), Policy{});
}

TEST(PolicyText, NamesTheFaultAndTheChoices) {
  const auto refusal = [](std::string_view text) {
    return message_of<std::invalid_argument>([&] { return Policy::parse(text); });
  };
  EXPECT_THAT(refusal("fastest"), AllOf(HasSubstr("\"fastest\""), HasSubstr("never-migrate")));
  EXPECT_THAT(refusal("default,turbo=on"), AllOf(HasSubstr("\"turbo\""), HasSubstr("handoff")));
  EXPECT_THAT(refusal("default,reservation=hard"), HasSubstr("off, soft or strict"));
  EXPECT_THAT(refusal("default,handoff"), HasSubstr("needs a value"));
  EXPECT_THAT(refusal("\033[2J"), HasSubstr("\\x1b[2J"));
}

TEST(Address, ParsesAsPeopleTypeIt) {
  const auto read_back = [](std::string_view text) {
    return Address::parse(text).value().to_string();
  };
  EXPECT_EQ(read_back(" 10.1.2.3:80 "), "10.1.2.3:80");
  EXPECT_EQ(read_back("LocalHost:65535"), "127.0.0.1:65535");
  EXPECT_EQ(read_back(":8080"), "0.0.0.0:8080");
  EXPECT_EQ(read_back("[0:0::1]:80"), "[::1]:80");
  EXPECT_EQ(read_back("[fe80::1%3]:80"), "[fe80::1%3]:80");
}

TEST(Address, SaysWhatIsWrong) {
  for (const auto& [text, fault] : std::initializer_list<std::pair<std::string_view, const char*>>{
           {"", "no port"},
           {"127.0.0.1", "no port"},
           {"[::1]", "no port"},
           {"127.0.0.1:", "0 to 65535"},
           {"127.0.0.1:65536", "0 to 65535"},
           {"127.0.0.1:-1", "0 to 65535"},
           {"127.0.0.256:80", "not an IP address"},
           {"::1:80", "needs brackets"},
           {"[nonsense]:80", "IPv6"},
           {"[fe80::1%no such]:80", "zone"},
           {"http://127.0.0.1:80", "URL"}}) {
    const std::error_code error = Address::parse(text).error();
    EXPECT_EQ(error, std::errc::invalid_argument) << text;
    EXPECT_THAT(error.message(), HasSubstr(fault)) << text;
  }
}

TEST(Result, TakesAnyErrorEnumAndAZeroCodeAsSuccess) {
  EXPECT_EQ(Result<int>{Errc::end_of_stream}.error(), Errc::end_of_stream);
  EXPECT_TRUE(Result<void>{std::error_code{}});
  EXPECT_FALSE(Result<void>{std::future_errc::broken_promise});
}

TEST(Result, LendsItsValueToAChainAndGivesUpATemporarysValue) {
  Result<int> number = 1;
  EXPECT_EQ(number.transform([](int& own) { return ++own; }), 2);
  EXPECT_EQ(number, 2);
  int sum = 0;
  for (const int n : Result<std::vector<int>>{std::vector{1, 2}}.value()) sum += n;
  EXPECT_EQ(sum, 3);
}

// Mistakes that must not compile.
template <class T, class... Arguments>
concept Settable =
    requires(Promise<T> promise, Arguments... arguments) { promise.set_value(arguments...); };
template <class Operation>
concept Selectable = requires(Operation& stored) { select(std::move(stored)); };

static_assert(Settable<int, int> && !Settable<int> && !Settable<std::vector<int>, int>);
static_assert(!Selectable<decltype(on_recv(std::declval<Channel<int>&>(),
                                           std::function<void(Result<int>)>{}))>);
static_assert(!std::is_constructible_v<FiberLocal<int*>, std::nullptr_t>);
static_assert(std::movable<BufferedReader<>> && !std::copyable<BufferedReader<>>);
static_assert(std::movable<BufferedWriter<>> && !std::copyable<BufferedWriter<>>);
static_assert(Priority{} == Priority::normal && Priority::high > Priority::background);

}  // namespace
}  // namespace hearth::test
