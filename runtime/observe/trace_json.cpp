// A trace as Perfetto reads it. Each worker has a track of runs, and one of reservations below it.
#include <algorithm>
#include <locale>
#include <map>
#include <ranges>
#include <sstream>

#include "observe/counters.hpp"
#include "observe/trace.hpp"
#include "text/text.hpp"

namespace hearth::detail {
namespace {

using EventKind = TraceEvent::Kind;

std::string json_string(std::string_view text) {
  std::string json = "\"";
  while (!text.empty()) {
    const std::size_t length = text::printable_length(text);
    if (text.front() == '"' || text.front() == '\\') json += '\\';
    json += length != 0 ? text.substr(0, length) : "\\ufffd";
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return json + '"';
}

std::string_view name_of(Count count) noexcept {
  const Stats none;
  return counts_in(none)[index(count)].name;
}

struct Arrow {
  std::size_t id;
  Instant tail;
};

// A viewer must meet a wakeup before its run, though both may have been timed by one clock reading,
// and though it rounds each time by up to a nanosecond.
constexpr Duration lead{2};

// Each arrow, under its wakeup and under its run.
std::map<const TraceEvent*, Arrow> find_arrows(const Tracks& tracks) {
  std::map<std::pair<std::uint64_t, Instant>, const TraceEvent*> runs;  // by fiber and end
  for (const TraceEvent& event : std::views::join(tracks)) {
    if (event.kind == EventKind::run) runs[{event.fiber, event.end}] = &event;
  }
  std::map<const TraceEvent*, Arrow> arrows;
  for (const TraceEvent& event : std::views::join(tracks)) {
    if (event.kind != EventKind::wakeup) continue;
    const auto next = runs.upper_bound({event.fiber, event.begin});
    if (next == runs.end() || next->second->fiber != event.fiber) continue;
    const Arrow arrow{arrows.size() + 1, std::min(event.begin, next->second->begin - lead)};
    if (arrows.emplace(next->second, arrow).second) arrows.emplace(&event, arrow);
  }
  return arrows;
}

class TraceWriter {
 public:
  TraceWriter(const Tracks& tracks, unsigned workers)
      : tracks_{tracks}, workers_{workers}, arrows_{find_arrows(tracks)} {
    out_.exceptions(std::ios::badbit);  // or running out of memory would only cut the text short
    out_.imbue(std::locale::classic());
    out_.setf(std::ios::fixed);
    out_.precision(3);
    for (const TraceEvent& event : std::views::join(tracks))
      origin_ = std::min(origin_, event.begin - lead);
  }

  std::string write() {
    out_ << R"({"displayTimeUnit":"ns","traceEvents":[)" << '\n'
         << R"({"ph":"M","pid":1,"name":"process_name","args":{"name":"hearth"}})";
    for (std::size_t track = 0; track < tracks_.size(); ++track) {
      name_rows(track);
      for (const TraceEvent& event : tracks_[track]) {
        if (event.kind == EventKind::run) write_run(track, event);
        if (event.kind == EventKind::wakeup) write_wakeup(track, event);
      }
      write_reservations(track);
    }
    out_ << "\n]}\n";
    return out_.str();
  }

 private:
  static std::size_t runs_row(std::size_t track) noexcept { return (2 * track) + 2; }
  static double micros(Duration span) noexcept { return static_cast<double>(span.count()) / 1e3; }

  std::ostream& begin(char phase, std::size_t row, std::string_view name, Instant time) {
    return out_ << ",\n"
                << R"({"ph":")" << phase << R"(","pid":1,"tid":)" << row << R"(,"name":)"
                << json_string(name) << R"(,"ts":)" << micros(time - origin_);
  }

  void name_row(std::size_t row, const std::string& name) {
    begin('M', row, "thread_name", origin_) << R"(,"args":{"name":")" << name << "\"}}";
  }

  void name_rows(std::size_t track) {
    if (track + 1 == tracks_.size()) return name_row(runs_row(track), "other threads");
    if (track >= workers_ && tracks_[track].empty()) return;
    const std::string name = track < workers_ ? "worker " + std::to_string(track)
                                              : "spare " + std::to_string(track - workers_);
    name_row(runs_row(track), name);
    name_row(runs_row(track) + 1, name + " reserved");
  }

  void write_run(std::size_t track, const TraceEvent& run) {
    std::string name{run.name()};
    if (name.empty())
      name = run.fiber != unknown_fiber ? "fiber " + std::to_string(run.fiber) : "busy";
    begin('X', runs_row(track), name, run.begin)
        << R"(,"cat":"run","dur":)" << micros(run.end - run.begin) << R"(,"args":{"fiber":)"
        << run.fiber << R"(,"last_worker":)" << index(run.other) << '}';
    end_slice(run, "flow_in");
  }

  // An arrow needs a slice at each end, so a wakeup is one of no length.
  void write_wakeup(std::size_t track, const TraceEvent& wakeup) {
    const auto arrow = arrows_.find(&wakeup);
    begin('X', runs_row(track), "wake: " + std::string{name_of(count_of(wakeup.reason))},
          arrow != arrows_.end() ? arrow->second.tail : wakeup.begin)
        << R"(,"cat":"wakeup","dur":0,"args":{"fiber":)" << wakeup.fiber << R"(,"to_worker":)"
        << index(wakeup.other) << '}';
    end_slice(wakeup, "flow_out");
  }

  // The slices name their arrow. One that was placed by its times could attach to a neighbour.
  void end_slice(const TraceEvent& event, std::string_view direction) {
    if (const auto arrow = arrows_.find(&event); arrow != arrows_.end())
      out_ << R"(,"bind_id":)" << arrow->second.id << R"(,")" << direction << R"(":true)";
    out_ << '}';
  }

  // A window is drawn until its owner returned or another took its place, if that came first.
  void write_reservations(std::size_t track) {
    const TraceEvent* open = nullptr;
    std::string_view outcome;
    const auto close = [&](Instant by) {
      if (open == nullptr) return;
      begin('X', runs_row(track) + 1, "for fiber " + std::to_string(open->fiber), open->begin)
          << R"(,"cat":"reservation","dur":)" << micros(std::min(by, open->end) - open->begin)
          << R"(,"args":{"window_us":)" << micros(open->end - open->begin) << R"(,"outcome":")"
          << outcome << "\"}}";
      open = nullptr;
    };
    for (const TraceEvent& event : tracks_[track]) {
      if (event.kind == EventKind::reservation) {
        close(event.begin);
        open = &event;
        outcome = "open";
      } else if (event.kind == EventKind::outcome) {
        outcome = name_of(count_of(event.outcome));
        if (event.outcome == policy::Outcome::honoured) close(event.begin);
      }
    }
    close(never);
  }

  const Tracks& tracks_;
  unsigned workers_;
  std::map<const TraceEvent*, Arrow> arrows_;
  std::ostringstream out_;
  Instant origin_ = never;
};

}  // namespace

std::string to_trace_json(const Tracks& tracks, unsigned workers) {
  return TraceWriter{tracks, workers}.write();
}

}  // namespace hearth::detail
