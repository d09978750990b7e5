#include "observe/trace.hpp"

#include <algorithm>
#include <mutex>
#include <stdexcept>

#include "text/text.hpp"

namespace hearth::detail {

void TraceEvent::set_name(std::string_view text) noexcept {
  std::size_t size = 0;
  while (size < text.size()) {
    const std::size_t next =
        size + std::max<std::size_t>(text::printable_length(text.substr(size)), 1);
    if (next > name_bytes.size()) break;
    size = next;
  }
  name_size = static_cast<std::uint8_t>(text.copy(name_bytes.data(), size));
}

Trace::Trace(unsigned workers, std::size_t bytes) : rings_(workers + 1) {
  constexpr std::size_t fewest_events = 16;
  constexpr std::size_t most = std::size_t{4} << 30U;
  const std::size_t one_each = rings_.size() * sizeof(TraceEvent);
  if (bytes < fewest_events * one_each || bytes > most) {
    throw std::invalid_argument{"hearth: a trace's size is " + std::to_string(bytes) +
                                "; choose from " + std::to_string(fewest_events * one_each) +
                                " bytes to 4 GiB"};
  }
  // The pages are touched now. A fault among brief runs would change where their fibers are placed.
  for (Ring& ring : rings_) {
    ring.events.resize(ring.capacity = bytes / one_each);
    ring.events.clear();
  }
}

void Trace::add(WorkerId track, const TraceEvent& event) noexcept {
  if (track != no_worker && index(track) >= rings_.size() - 1) return;
  Ring& ring = rings_[std::min<std::size_t>(index(track), rings_.size() - 1)];
  const std::lock_guard lock{ring.lock};
  if (ring.events.size() < ring.capacity) {
    ring.events.push_back(event);
  } else if (ring.capacity != 0) {
    ring.events[ring.overwritten++ % ring.capacity] = event;
  }
}

Tracks Trace::finish() {
  Tracks tracks(rings_.size());
  for (std::size_t i = 0; i < rings_.size(); ++i) {
    const std::lock_guard lock{rings_[i].lock};
    rings_[i].capacity = 0;
    tracks[i].swap(rings_[i].events);
  }
  Instant whole_from{};
  for (std::size_t i = 0; i < rings_.size(); ++i) {
    if (rings_[i].overwritten == 0) continue;
    const auto oldest = static_cast<std::ptrdiff_t>(rings_[i].overwritten % tracks[i].size());
    std::ranges::rotate(tracks[i], tracks[i].begin() + oldest);
    whole_from = std::max(whole_from, tracks[i].front().recorded_at());
  }
  for (std::vector<TraceEvent>& track : tracks)
    std::erase_if(track, [&](const TraceEvent& event) { return event.recorded_at() < whole_from; });
  return tracks;
}

}  // namespace hearth::detail
