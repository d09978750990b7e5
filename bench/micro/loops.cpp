// parallel_for beside oneTBB's, on loops that sweep the same data again and again.
#include <benchmark/benchmark.h>
#include <oneapi/tbb/blocked_range.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/partitioner.h>

#include <array>
#include <cstdint>
#include <hearth/hearth.hpp>
#include <thread>
#include <vector>

namespace {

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
  explicit Table(benchmark::State& state)
      : shape_{shapes.at(static_cast<std::size_t>(state.range(0)))},
        rows_(shape_.kib_for_each_worker * std::thread::hardware_concurrency() * 1024 /
              sizeof(Row)) {
    state.SetLabel(shape_.name);
  }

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

template <class Partitioner>
void on_tbb(benchmark::State& state) {
  using Range = tbb::blocked_range<std::size_t>;
  Table table{state};
  const auto body = [&](const Range& range) { table.sweep(range.begin(), range.end()); };
  for (Partitioner partitioner; state.KeepRunning();)
    tbb::parallel_for(Range{0, table.rows()}, body, partitioner);
}

template <class... Affinity>
void on_hearth(benchmark::State& state) {
  Table table{state};
  const auto body = [&](std::size_t from, std::size_t to) { table.sweep(from, to); };
  hearth::Runtime{}.run([&, ... affinity = Affinity{}]() mutable {
    while (state.KeepRunning()) hearth::parallel_for(0, table.rows(), affinity..., body).value();
  });
}

void on_one_thread(benchmark::State& state) {
  for (Table table{state}; state.KeepRunning();) table.sweep(0, table.rows());
}

void at_each_shape(benchmark::internal::Benchmark* benchmark) {
  benchmark->DenseRange(0, shapes.size() - 1)->UseRealTime();
}

BENCHMARK(on_hearth<hearth::Affinity>)->Apply(at_each_shape);
BENCHMARK(on_hearth<>)->Apply(at_each_shape);
BENCHMARK(on_tbb<tbb::affinity_partitioner>)->Apply(at_each_shape);
BENCHMARK(on_tbb<tbb::auto_partitioner>)->Apply(at_each_shape);
BENCHMARK(on_one_thread)->Apply(at_each_shape);

}  // namespace
