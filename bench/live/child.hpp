// The files that come with hearth-bench, wherever it has been installed or built, and the processes
// that it starts.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>
#include <vector>

#include "live/stage.hpp"
#include "serve/cpus.hpp"

namespace bench {

inline constexpr std::string_view this_program = "/proc/self/exe";

// A relative path starts from hearth-bench's directory.
std::filesystem::path beside_self(std::string_view path);

std::filesystem::path manual_page(std::string_view name);

// `descriptors` become its 0, 1, 2 and so on, and `variables` go before this process's own. Throws
// Unsupported if it cannot start.
pid_t spawn(std::vector<std::string> words, const std::vector<int>& descriptors,
            std::vector<std::string> variables = {}, const serve::Cpus& cpus = serve::own_cpus());

// A process that ends with this object. Its standard input is a socket to this process, and all
// that it prints goes to one file.
class Child {
 public:
  // A `listener` becomes its descriptor 3.
  explicit Child(std::vector<std::string> words, std::vector<std::string> variables = {},
                 const serve::Cpus& cpus = serve::own_cpus(), hearth::detail::os::Fd listener = {});
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  [[nodiscard]] pid_t pid() const noexcept { return pid_; }
  [[nodiscard]] int socket() const noexcept { return socket_.get(); }

  // Returns its status, as waitpid() gives it.
  int wait() noexcept;

  // All of that file, and its first few lines.
  [[nodiscard]] std::ifstream output() const;
  [[nodiscard]] std::string first_words() const;

  // An error that quotes those.
  [[nodiscard]] Unsupported complaint() const;

 private:
  hearth::detail::os::Fd output_;
  hearth::detail::os::Fd socket_;
  pid_t pid_ = 0;
};

}  // namespace bench
