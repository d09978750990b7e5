#include "report/svg.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "report/text.hpp"

namespace bench {
namespace {

std::vector<double> linear_ticks(double most) {
  const double decade = std::pow(10, std::floor(std::log10(most / 5)));
  double step = decade;
  for (const double factor : {2, 5, 10}) {
    if (most / step > 6) step = factor * decade;
  }
  std::vector<double> ticks{0};
  while (ticks.back() < most) ticks.push_back(step * static_cast<double>(ticks.size()));
  return ticks;
}

// As fine as the range allows.
std::vector<double> logarithmic_ticks(double least, double most) {
  std::vector<double> factors{1, 1.1, 1.25, 1.5, 2, 3, 5, 7, 8, 9};
  if (most > 1.5 * least) factors = {1, 1.5, 2, 3, 5, 7};
  if (most > 3 * least) factors = {1, 2, 5};
  if (most > 30 * least) factors = {1};
  std::vector<double> ticks;
  for (double decade = std::pow(10, std::floor(std::log10(least)));; decade *= 10) {
    for (const double factor : factors) {
      if (factor * decade <= least) ticks.clear();
      ticks.push_back(factor * decade);
      if (ticks.size() > 1 && ticks.back() >= most) return ticks;
    }
  }
}

}  // namespace

std::string escape(std::string_view text) {
  std::string safe;
  for (const char each : printable(text)) {
    const bool is_markup = std::string_view{"<>&\"'"}.find(each) != std::string_view::npos;
    safe += is_markup ? fmt::format("&#{};", int{each}) : std::string{each};
  }
  return safe;
}

void Canvas::line(Spot from, Spot to, std::string_view colour, double width) {
  body_ += fmt::format(R"(<path d="M{:.1f} {:.1f}L{:.1f} {:.1f}" stroke="{}" stroke-width="{}"/>)",
                       from.x, from.y, to.x, to.y, colour, width);
}

void Canvas::dot(Spot at, std::string_view colour, std::string_view tip) {
  body_ +=
      fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="3.5" fill="{}"><title>{}</title></circle>)",
                  at.x, at.y, colour, escape(tip));
}

void Canvas::box(Spot corner, Spot size, std::string_view colour, std::string_view tip) {
  body_ += fmt::format(
      R"(<rect x="{:.1f}" y="{:.1f}" width="{:.2f}" height="{:.2f}" fill="{}"><title>{}</title></rect>)",
      corner.x, corner.y, size.x, size.y, colour, escape(tip));
}

void Canvas::text(Spot at, std::string_view text, Anchor anchor, bool bold) {
  constexpr std::array anchors{"start", "middle", "end"};
  body_ += fmt::format(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}"{}>{}</text>)", at.x,
                       at.y + 4, anchors[static_cast<std::size_t>(anchor)],
                       bold ? R"( font-weight="bold")" : "", escape(text));
  body_ += '\n';
}

std::string Canvas::finish(Spot size, std::string_view title) const {
  Canvas heading;
  double top = 0;
  for (const std::string& line : wrapped(title, static_cast<std::size_t>(size.x / 8)))
    heading.text({8, top += 16}, line, Anchor::start, true);
  return fmt::format(
             R"(<svg xmlns="http://www.w3.org/2000/svg" role="img" aria-label="{2}" width="{0}" height="{1}" )"
             R"(viewBox="0 0 {0} {1}" font-family="sans-serif" font-size="12" fill="#222">)"
             R"(<rect width="100%" height="100%" fill="#fff"/>)"
             R"svg({3}<g transform="translate(0 {4})">{5}</g></svg>)svg",
             size.x, size.y + top + 12, escape(title), heading.body_, top + 12, body_) +
         '\n';
}

Scale::Scale(Kind kind, std::span<const double> values, double first_pixel, double last_pixel)
    : kind_{kind}, first_pixel_{first_pixel}, last_pixel_{last_pixel} {
  constexpr double extreme = 1e18;
  double least = extreme;
  double most = 0;
  for (const double value : values) {
    if (value < 1 / extreme) continue;
    least = std::min(least, value);
    most = std::clamp(value, most, extreme);
  }
  if (most == 0) least = most = 1;
  ticks_ = kind == Kind::linear ? linear_ticks(most) : logarithmic_ticks(least, most);
}

double Scale::warp(double value) const noexcept {
  value = std::clamp(value, ticks_.front(), ticks_.back());
  return kind_ == Kind::linear ? value : std::log(value);
}

double Scale::operator()(double value) const noexcept {
  const double start = warp(ticks_.front());
  return std::lerp(first_pixel_, last_pixel_,
                   (warp(value) - start) / (warp(ticks_.back()) - start));
}

std::string_view colour_of(std::size_t series) noexcept {
  constexpr std::array colours{"#332288", "#009e73", "#cc79a7", "#e69f00", "#56b4e9",
                               "#777777", "#999933", "#d55e00", "#0072b2", "#000000"};
  return colours[series % colours.size()];
}

}  // namespace bench
