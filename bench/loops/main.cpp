// parallel_for beside oneTBB's, on loops that sweep the same data again and again. It prints JSON:
// for each shape and each way, the sweeps a second in each round.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <oneapi/tbb/blocked_range.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/partitioner.h>

#include <array>
#include <chrono>
#include <cstdint>
#include <functional>
#include <hearth/hearth.hpp>
#include <iostream>
#include <string>
#include <thread>
#include <vector>

namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

struct Shape {
  const char* name;
  std::size_t kib_for_each_worker;
  bool is_scattered;  // each row is visited in an order that no prefetcher follows
  bool is_skewed;     // a row's work grows with its number
};

constexpr auto shapes = std::to_array<Shape>({{"32 KiB, in order", 32, false, false},
                                              {"512 KiB, in order", 512, false, false},
                                              {"512 KiB, scattered", 512, true, false},
                                              {"512 KiB, scattered and skewed", 512, true, true},
                                              {"64 MiB, in order", 65'536, false, false}});

class Table {
 public:
  Table(const Shape& shape, unsigned workers)
      : shape_{shape}, rows_(shape.kib_for_each_worker * workers * 1024 / sizeof(Row)) {}

  [[nodiscard]] std::size_t rows() const { return rows_.size(); }

  // One copy serves every way.
  [[gnu::noinline]] void sweep(std::size_t from, std::size_t to) {
    for (std::size_t r = from; r < to; ++r) {
      const std::size_t passes = shape_.is_skewed ? 1 + (4 * r / rows_.size()) : 1;
      for (std::size_t pass = 0; pass < passes; ++pass)
        shape_.is_scattered ? chase(rows_[r]) : scan(rows_[r]);
    }
  }

 private:
  static constexpr std::size_t lines = 64;
  static constexpr std::size_t words_in_line = 8;
  struct alignas(64) Row {
    std::array<std::uint64_t, lines * words_in_line> words{};
  };

  static void scan(Row& row) {
    for (std::uint64_t& word : row.words) word += 3;
  }

  // Each address depends on the word before, whose top bit stays clear.
  static void chase(Row& row) {
    for (std::size_t step = 0, line = 0; step < lines; ++step)
      line = ((line * 5) + 17 + (++row.words[line * words_in_line] >> 63U)) % lines;
  }

  Shape shape_;
  std::vector<Row> rows_;
};

template <class Sweep>
double rate_of(Sweep sweep) {
  double rate = 0;
  for (const Clock::duration length : {Clock::duration{20ms}, Clock::duration{60ms}}) {
    const Clock::time_point began = Clock::now();
    double sweeps = 0;
    for (; Clock::now() - began < length; ++sweeps) sweep();
    rate = sweeps / std::chrono::duration<double>{Clock::now() - began}.count();
  }
  return rate;
}

template <class Partitioner>
double on_tbb(Table& table) {
  using Range = tbb::blocked_range<std::size_t>;
  Partitioner partitioner;
  const auto body = [&](const Range& range) { table.sweep(range.begin(), range.end()); };
  return rate_of([&] { tbb::parallel_for(Range{0, table.rows()}, body, partitioner); });
}

double on_hearth(hearth::Runtime& runtime, Table& table, bool remembers) {
  return runtime.run([&] {
    hearth::Affinity affinity;
    const auto body = [&](std::size_t from, std::size_t to) { table.sweep(from, to); };
    return rate_of([&] {
      (remembers ? hearth::parallel_for(0, table.rows(), affinity, body)
                 : hearth::parallel_for(0, table.rows(), body))
          .value();
    });
  });
}

std::string compare(hearth::Runtime& runtime, const Shape& shape, std::size_t rounds) {
  struct Way {
    const char* name;
    std::function<double()> measure;
    std::vector<double> rates{};
  };
  Table table{shape, runtime.workers()};
  std::array ways{
      Way{"hearth", [&] { return on_hearth(runtime, table, true); }},
      Way{"tbb affinity", [&] { return on_tbb<tbb::affinity_partitioner>(table); }},
      Way{"tbb auto", [&] { return on_tbb<tbb::auto_partitioner>(table); }},
      Way{"no Affinity", [&] { return on_hearth(runtime, table, false); }},
      Way{"one thread", [&] { return rate_of([&] { table.sweep(0, table.rows()); }); }}};
  for (std::size_t turn = 0; turn < rounds * ways.size(); ++turn) {
    Way& way = ways.at((turn + (turn / ways.size())) % ways.size());
    std::this_thread::sleep_for(10ms);  // for the last way's threads to stop spinning
    way.rates.push_back(way.measure());
  }
  std::vector<std::string> members;
  members.reserve(ways.size());
  for (const Way& way : ways)
    members.push_back(fmt::format(R"("{}": [{}])", way.name, fmt::join(way.rates, ", ")));
  return fmt::format(R"("{}": {{{}}})", shape.name, fmt::join(members, ", "));
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) throw std::invalid_argument{"usage: hearth-loops ROUNDS"};
  hearth::Runtime runtime;
  std::vector<std::string> members;
  members.reserve(shapes.size());
  for (const Shape& shape : shapes) members.push_back(compare(runtime, shape, std::stoul(argv[1])));
  fmt::print("{{{}}}\n", fmt::join(members, ", "));
  return 0;
} catch (const std::exception& error) {
  std::cerr << "hearth-loops: " << error.what() << '\n';
  return 1;
}
