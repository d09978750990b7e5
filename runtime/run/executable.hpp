// Whether the loader will put hearth into a program, as far as the program's file shows.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace hearth::detail {

inline constexpr const char* about_go = "is a Go program, whose runtime makes its own system calls";

struct Executable {
  // It is empty if the file cannot be read, or is neither ELF nor a script.
  static Executable read(const std::filesystem::path& file);

  std::string interpreter;  // an ELF file's loader, or the program on a script's first line
  std::string interpreters_argument;

  bool is_elf = false;
  unsigned machine = 0;
  int word_class = 0;
  bool is_go = false;
  bool is_loader = false;
  bool needs_asan = false;  // as a shared library
  bool has_asan_options = false;
};

// The file that execvp() would run.
std::optional<std::filesystem::path> find_program(const std::string& name);

// Why that program must run without hearth, to follow "since".
std::optional<std::string> obstacle_in(const std::filesystem::path& program);

// The interpreter that the program needs, or that one needs in turn, if it does not exist.
std::optional<std::string> missing_interpreter_of(const std::filesystem::path& program);

}  // namespace hearth::detail
