/// @file
/// The errors that have no `std::errc`.
#pragma once

#include <system_error>
#include <type_traits>

namespace hearth {

/// Compare a Result's error with these: `result.error() == hearth::Errc::end_of_stream`.
enum class Errc {
  end_of_stream = 1,  ///< the stream ended before all that was asked for had come
  host_not_found,     ///< the name has no address
  lookup_failed,      ///< the name service failed, and may work later
};

/// Lets an Errc convert to a `std::error_code`.
std::error_code make_error_code(Errc error) noexcept;

}  // namespace hearth

/// @cond
template <>
struct std::is_error_code_enum<hearth::Errc> : std::true_type {};
/// @endcond
