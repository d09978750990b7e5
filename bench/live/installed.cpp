#include "live/installed.hpp"

namespace bench {

std::filesystem::path beside_self(std::string_view path) {
  return (std::filesystem::read_symlink(this_program).parent_path() / path).lexically_normal();
}

std::filesystem::path manual_page(std::string_view name) {
  return beside_self(HEARTH_BIN_TO_MANUAL) / name;
}

}  // namespace bench
