#pragma once

#include "counts.hpp"

struct Service {
  void talk(hearth::Stream& stream) {
    hearth::BufferedReader reader{stream};
    hearth::BufferedWriter writer{stream};
    while (server.while_idle([&] { return reader.peek(1); })) {
      const hearth::Deadline limit{std::chrono::seconds{10}};
      const hearth::Result<std::string_view> word = reader.read_line();
      if (!word || !writer.write_all(answer(*word)) || !writer.flush()) return;
    }
  }

  std::string answer(std::string_view word) {
    const auto ticket = admission.enter();
    return ticket ? std::to_string(counts.add(std::string{word})) + '\n' : "busy\n";
  }

  Counts counts;
  hearth::Admission admission;
  hearth::Server server;
};
