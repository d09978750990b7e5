// The other tests are too short for hearth-run to move many threads, unless it is told to.
#include <sys/socket.h>

#include <array>

#include "fixture.hpp"

namespace threads {
namespace {

TEST(Rally, TwoThreadsThatWaitForEachOtherThousandsOfTimesLoseNothing) {
  constexpr int strokes = 5000;
  std::array<int, 2> numbers{};
  must(socketpair(AF_UNIX, SOCK_STREAM, 0, numbers.data()));
  const std::array ends{Fd(numbers[0]), Fd(numbers[1])};
  on_threads(2, [&](int side) {
    const int fd = ends.at(static_cast<std::size_t>(side));
    for (int stroke = 0; stroke < strokes; ++stroke) {
      int ball = stroke;
      const long size =
          stroke % 2 == side ? write(fd, &stroke, sizeof stroke) : read(fd, &ball, sizeof ball);
      EXPECT_EQ(size, long{sizeof ball});
      EXPECT_EQ(ball, stroke);
    }
  });
}

}  // namespace
}  // namespace threads
