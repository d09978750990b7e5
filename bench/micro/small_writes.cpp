// One fiber sends messages of 16 parts of 32 bytes to another over TCP, which acknowledges each.
// The parts are written one by one, through a BufferedWriter, or in one vectored write.
#include <benchmark/benchmark.h>

#include <array>
#include <hearth/hearth.hpp>

namespace {

constexpr std::size_t part_size = 32;
using Parts = std::array<std::span<const std::byte>, 16>;
using Writer = hearth::BufferedWriter<hearth::TcpStream>;

void write_one_by_one(hearth::TcpStream& stream, Writer& /*writer*/, const Parts& parts) {
  for (const auto part : parts) stream.write_all(part).value();
}

void write_buffered(hearth::TcpStream& /*stream*/, Writer& writer, const Parts& parts) {
  for (const auto part : parts) writer.write_all(part).value();
  writer.flush().value();
}

void write_vectored(hearth::TcpStream& stream, Writer& /*writer*/, const Parts& parts) {
  stream.write_all_vectored(parts).value();
}

void small_writes(benchmark::State& state,
                  void (*send)(hearth::TcpStream&, Writer&, const Parts&)) {
  hearth::Runtime{hearth::Options{.workers = 1}}.run([&] {
    auto listener = hearth::TcpListener::bind("127.0.0.1:0").value();
    auto stream = hearth::TcpStream::connect(listener.local_address()).value();
    const auto receiver = hearth::spawn([peer = listener.accept().value()]() mutable {
      std::array<std::byte, part_size * std::tuple_size_v<Parts>> message{};
      while (peer.read_exact(message) && peer.write_all(std::span{message}.first(1))) {
      }
    });
    const std::array<std::byte, part_size> part{};
    Parts parts;
    parts.fill(part);
    Writer writer{stream};
    for (std::array<std::byte, 1> answer{}; state.KeepRunning();) {
      send(stream, writer, parts);
      stream.read_exact(answer).value();
    }
  });
}

BENCHMARK_CAPTURE(small_writes, one_by_one, write_one_by_one)->UseRealTime();
BENCHMARK_CAPTURE(small_writes, buffered, write_buffered)->UseRealTime();
BENCHMARK_CAPTURE(small_writes, vectored, write_vectored)->UseRealTime();

}  // namespace
