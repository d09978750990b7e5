// Drawing: a canvas, and axes to put on it. The packaged plotting libraries either bring Qt and
// Fortran with them, draw text as outlines, or need a script in the page.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace bench {

// For HTML and XML, in text and in attributes. Bytes that are not printable UTF-8 become U+FFFD.
std::string escape(std::string_view text);

struct Spot {
  double x;
  double y;
};

class Canvas {
 public:
  enum class Anchor : std::uint8_t { start, middle, end };

  void line(Spot from, Spot to, std::string_view colour, double width = 1);
  void dot(Spot at, std::string_view colour, std::string_view tip);
  void box(Spot corner, Spot size, std::string_view colour, std::string_view tip);
  void text(Spot at, std::string_view text, Anchor anchor = Anchor::start, bool bold = false);

  // The title goes above, on as many lines as it needs. It has its own background, so it reads
  // the same on any page.
  [[nodiscard]] std::string finish(Spot size, std::string_view title) const;

 private:
  std::string body_;
};

// Maps values to pixels.
class Scale {
 public:
  enum class Kind : std::uint8_t { linear, logarithmic };

  // A linear one starts at zero. A logarithmic one ignores values that are not positive.
  Scale(Kind kind, std::span<const double> values, double first_pixel, double last_pixel);

  double operator()(double value) const noexcept;
  [[nodiscard]] const std::vector<double>& ticks() const noexcept { return ticks_; }

 private:
  [[nodiscard]] double warp(double value) const noexcept;

  Kind kind_;
  double first_pixel_;
  double last_pixel_;
  std::vector<double> ticks_;  // the first and the last are its ends
};

// They can be told apart by the colour-blind.
std::string_view colour_of(std::size_t series) noexcept;

}  // namespace bench
