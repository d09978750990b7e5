#include "common/command_line.hpp"

#include <getopt.h>

#include <charconv>
#include <iomanip>
#include <iostream>
#include <stdexcept>

namespace example {
namespace {

std::size_t parse_number(const std::string& flag, const std::string& text, std::size_t least,
                         std::size_t most) {
  std::size_t number = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, number);
  if (error != std::errc{} || stop != end || number < least || number > most) {
    throw std::invalid_argument{"--" + flag + " takes a number from " + std::to_string(least) +
                                " to " + std::to_string(most) + ", not \"" + text + "\""};
  }
  return number;
}

}  // namespace

void CommandLine::add(const std::string& name, const std::string& help, bool& into) {
  flags_.push_back({name, help + (into ? " [on]" : " [off]"), [name, &into](const auto& text) {
                      if (text != "on" && text != "off") {
                        throw std::invalid_argument{"--" + name + " takes on or off, not \"" +
                                                    text + "\""};
                      }
                      into = text == "on";
                    }});
}

void CommandLine::add(const std::string& name, const std::string& help, std::string& into) {
  flags_.push_back({name, into.empty() ? help : help + " [" + into + "]",
                    [&into](const std::string& text) { into = text; }});
}

void CommandLine::add(const std::string& name, const std::string& help,
                      std::vector<std::string>& into) {
  flags_.push_back({name, help, [&into](const std::string& text) { into.push_back(text); }});
}

void CommandLine::add(const std::string& name, const std::string& help,
                      std::chrono::milliseconds& into) {
  constexpr std::size_t a_day = 86'400'000;
  flags_.push_back(
      {name, help + " [" + std::to_string(into.count()) + "]", [name, &into](const auto& text) {
         into = std::chrono::milliseconds{parse_number(name, text, 0, a_day)};
       }});
}

void CommandLine::add(const std::string& name, const std::string& help, std::size_t& into,
                      std::size_t least, std::size_t most) {
  flags_.push_back({name, help + " [" + std::to_string(into) + "]", [=, &into](const auto& text) {
                      into = parse_number(name, text, least, most);
                    }});
}

bool CommandLine::parse(int argc, char** argv) const {
  std::vector<option> options;
  options.reserve(flags_.size() + 2);
  for (const Flag& flag : flags_) options.push_back({flag.name.c_str(), required_argument, {}, 0});
  options.push_back({"help", no_argument, nullptr, 'h'});
  options.push_back({});
  for (int which = 0;;) {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): before any thread starts
    switch (::getopt_long(argc, argv, "-:h", options.data(), &which)) {
      case -1:
        return true;
      case 0:
        flags_[static_cast<std::size_t>(which)].store(optarg);
        break;
      case 'h':
        print_help(argv[0]);
        return false;
      case ':':
        throw std::invalid_argument{std::string{argv[optind - 1]} + " needs a value"};
      default:
        throw std::invalid_argument{"unknown argument " + std::string{argv[optind - 1]} +
                                    "; --help lists the flags"};
    }
  }
}

void CommandLine::print_help(const char* program) const {
  std::cout << "usage: " << program << " [--FLAG VALUE]...\n\n" << about_ << "\n\n" << std::left;
  for (const Flag& flag : flags_)
    std::cout << "  --" << std::setw(21) << flag.name << ' ' << flag.help << '\n';
}

}  // namespace example
