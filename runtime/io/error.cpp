#include <hearth/detail/lasting.hpp>
#include <hearth/error.hpp>
#include <string>

namespace hearth {
namespace {

class Category final : public std::error_category {
 public:
  [[nodiscard]] const char* name() const noexcept override { return "hearth"; }

  [[nodiscard]] std::string message(int value) const override {
    switch (static_cast<Errc>(value)) {
      case Errc::end_of_stream:
        return "the stream ended too soon";
      case Errc::host_not_found:
        return "the host name has no address";
      case Errc::lookup_failed:
        return "the name service failed to look up the host";
    }
    return "unknown error";
  }
};

}  // namespace

std::error_code make_error_code(Errc error) noexcept {
  return {static_cast<int>(error), detail::lasting<Category>()};
}

}  // namespace hearth
