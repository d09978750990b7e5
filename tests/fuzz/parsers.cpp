// A libFuzzer target for every parser that hearth wrote. The first byte picks one.
#include <cstdlib>
#include <hearth/hearth.hpp>
#include <stdexcept>

#include "common/units.hpp"
#include "http/path.hpp"
#include "resp/protocol.hpp"
#include "rpc/protocol.hpp"
#include "text/text.hpp"

namespace {

void check(bool holds) {
  if (!holds) std::abort();
}

void policy(std::string_view text) {
  const hearth::Policy read = hearth::Policy::parse(text);
  check(hearth::Policy::parse(read.to_string()) == read);
}

void address(std::string_view text) {
  const hearth::Result<hearth::Address> read = hearth::Address::parse(text);
  check(read ? hearth::Address::parse(read->to_string()) == *read
             : read.error() == std::errc::invalid_argument);
}

void duration(std::string_view text) {
  const bench::Duration read = bench::parse_duration(text);
  check(read >= bench::Duration::zero() && read <= std::chrono::hours{1});
}

void size(std::string_view text) { check(bench::parse_size(text) <= std::size_t{1} << 30U); }
void rate(std::string_view text) { check(bench::parse_rate(text) >= 1); }

// However a request is cut, each beginning of it asks for more, and never for more than there is.
void redis_request(std::string_view text) {
  using State = resp::Parsed::State;
  resp::Words words;
  const resp::Parsed whole = resp::parse_request(text, words);
  check(whole.state != State::partial ||
        (whole.size > text.size() && whole.size <= resp::max_request));
  if (whole.state != State::complete) return;
  for (const std::string_view word : words)
    check(word.begin() >= text.begin() && word.end() <= text.begin() + whole.size);
  for (std::size_t cut = 0; cut < whole.size; cut += 1 + (whole.size / 32)) {
    const resp::Parsed part = resp::parse_request(text.substr(0, cut), words);
    check(part.state == State::partial && part.size <= whole.size);
  }
}

// Gives a text a few bytes at a time.
struct Trickle {
  hearth::Result<std::size_t> read(std::span<std::byte> into) {
    const std::size_t count = rest.copy(reinterpret_cast<char*>(into.data()),
                                        std::min(into.size(), 1 + (rest.size() % 7)));
    rest.remove_prefix(count);
    return count;
  }

  std::string_view rest;
};

void rpc_frames(std::string_view text) {
  Trickle source{text};
  hearth::BufferedReader reader{source, 64};
  std::size_t used = 0;
  while (const auto frame = rpc::read_frame(reader)) {
    used += rpc::length_bytes;
    check(std::ranges::equal(*frame, std::as_bytes(std::span{text.substr(used, frame->size())})));
    used += frame->size();
  }
  check(used + reader.buffered().size() + source.rest.size() == text.size());
}

void http_path(std::string_view text) {
  const std::optional<std::string> key = gateway::percent_decoded(text);
  check(!key ||
        key->size() + (2 * static_cast<std::size_t>(std::ranges::count(text, '%'))) == text.size());
}

void quoted_name(std::string_view text) {
  const std::string quoted = hearth::detail::text::quote(text);
  for (std::string_view rest = quoted; !rest.empty();) {
    const std::size_t length = hearth::detail::text::printable_length(rest);
    check(length != 0);
    rest.remove_prefix(length);
  }
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming,misc-use-internal-linkage)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t length) try {
  constexpr std::array parsers{policy,        address,    duration,  size,       rate,
                               redis_request, rpc_frames, http_path, quoted_name};
  if (length != 0)
    parsers[data[0] % parsers.size()]({reinterpret_cast<const char*>(data) + 1, length - 1});
  return 0;
} catch (const std::invalid_argument&) {
  return 0;
}
