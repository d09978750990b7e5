#include <sys/stat.h>

#include "support/live.hpp"
#include "support/scratch.hpp"
#include "support/sockets.hpp"

namespace hearth::test {
namespace {

HEARTH_SUITE(Files, 1U, 2U, 8U);

TEST_P(Files, ManyFibersWriteAndReadAtTheirOwnOffsets) {
  constexpr std::size_t block = 50'000;
  const Scratch scratch;
  const std::vector<std::byte> data = pattern(16 * block);
  run([&] {
    File file = File::open(scratch.path() / "data", File::Mode::create_new).value();
    Scope scope;
    for (std::size_t at = 0; at < data.size(); at += block) {
      scope.spawn([&, at] { file.write_all_at(at, std::span{data}.subspan(at, block)).value(); });
    }
    scope.join();
    EXPECT_TRUE(file.sync());
    EXPECT_EQ(file.size(), data.size());
  });
  const auto read_back = [&] {
    File file = File::open(scratch.path() / "data").value();
    std::vector<std::byte> found(data.size());
    for (std::size_t at = 0; at < found.size();)
      at += file.read_at(at, std::span{found}.subspan(at)).value();
    EXPECT_EQ(file.read_at(data.size(), found), 0U);
    return found == data;
  };
  EXPECT_TRUE(run(read_back));
  EXPECT_TRUE(read_back()) << "on a plain thread";
}

TEST_P(Files, ErrorsNameTheCause) {
  Scratch scratch;
  const std::string path = scratch.write("there", "text");
  ::mkfifo((scratch.path() / "fifo").c_str(), 0600);
  run([&] {
    EXPECT_EQ(File::open(scratch.path() / "missing").error(), std::errc::no_such_file_or_directory);
    EXPECT_EQ(File::open(path, File::Mode::create_new).error(), std::errc::file_exists);
    EXPECT_EQ(File::open(scratch.path()).error(), std::errc::is_a_directory);
    EXPECT_EQ(File::open(scratch.path() / "fifo").error(), std::errc::invalid_seek);
    File file = File::open(path).value();
    EXPECT_EQ(file.write_all_at(0, bytes("x")).error(), std::errc::bad_file_descriptor);
    EXPECT_EQ(file.read_at(UINT64_MAX, {}).error(), std::errc::invalid_argument);
    EXPECT_EQ(File::open(path, File::Mode::open_or_create).value().size(), 4U);
    EXPECT_EQ(File::open(path, File::Mode::truncate).value().size(), 0U);
  });
}

// A write of one byte happens exactly if it reports success.
TEST_P(Files, WritesRaceDeadlinesCancellationsAndCloses) {
  const Scratch scratch;
  const std::array errors{std::errc::timed_out, std::errc::operation_canceled,
                          std::errc::bad_file_descriptor};
  for (unsigned round = 0; round < 60; ++round) {
    const std::filesystem::path path = scratch.path() / std::to_string(round);
    File file = File::open(path, File::Mode::create_new).value();
    auto writer = runtime().spawn([&] {
      const Deadline limit{round % 3 == 0 ? round * 5us : forever};
      for (std::uint64_t written = 0;; ++written) {
        const Result<void> result = file.write_all_at(written, bytes("x"));
        if (!result) return std::pair{written, result.error()};
      }
    });
    compute_for(round * 5us);
    if (round % 3 == 1) writer.cancel();
    if (round % 3 == 2) file.close();
    const auto [written, error] = writer.join();
    EXPECT_EQ(error, errors[round % 3]);
    EXPECT_EQ(std::filesystem::file_size(path), written);
  }
}

HEARTH_SUITE(FilesOnOneWorker, 1U);

TEST_P(FilesOnOneWorker, ALargeReadFromThePageCacheLetsOtherFibersRun) {
  Scratch directory;
  std::vector<std::byte> buffer(too_much_to_buffer);
  File file = File::open(directory.write("large", std::string(buffer.size(), 'x'))).value();
  run([&] {
    const std::uint64_t before = runtime().stats().wakeups;
    EXPECT_EQ(file.read_at(0, buffer), buffer.size());
    EXPECT_GT(runtime().stats().wakeups, before) << "it was copied on the worker";
  });
}

TEST_P(FilesOnOneWorker, DoNotWaitBehindAUsersBlockingCalls) {
  Options narrow = options();
  narrow.blocking_threads = 1;
  restart(narrow);
  const Scratch directory;
  std::atomic<bool> is_written{false};
  run([&] {
    const auto hog = spawn([&] { return blocking([&] { hold_until(is_written); }); });
    this_fiber::yield();
    File file = File::open(directory.path() / "new", File::Mode::create_new).value();
    EXPECT_TRUE(file.write_all_at(0, bytes("text")));
    is_written = true;
  });
}

}  // namespace
}  // namespace hearth::test
