#include "live/installed.hpp"

#include <fmt/format.h>

namespace bench {

std::filesystem::path beside_self(std::string_view path) {
  return (std::filesystem::read_symlink(this_program).parent_path() / path).lexically_normal();
}

std::filesystem::path manual_page(std::string_view name) {
  return beside_self(HEARTH_BIN_TO_MANUAL) / name;
}

std::string how_to_get(const std::filesystem::path& program) {
  const std::string sources = beside_self(HEARTH_BIN_TO_PEERS);
  if (program.filename() == "hearth-peer-go") {
    return fmt::format("it is not built; run (cd '{}/go' && go build -o '{}' .)", sources,
                       program.string());
  }
  if (program.filename() == "hearth-peer-tokio") {
    return fmt::format(
        "it is not built; run cargo install --no-track --path '{}/tokio' --root '{}'", sources,
        beside_self("..").string());
  }
  return "it is not built; it is installed with a hearth that was configured where Boost.Fiber "
         "and Google Benchmark could be found";
}

}  // namespace bench
