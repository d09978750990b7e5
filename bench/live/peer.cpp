#include "live/peer.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <array>
#include <sstream>

#include "live/child.hpp"
#include "live/stage.hpp"
#include "text/text.hpp"

namespace bench {
namespace {

using hearth::detail::os::Fd;

constexpr auto known_peers = std::to_array<Peer>({
    {"go", "hearth-peer-go", "goroutines"},
    {"tokio", "hearth-peer-tokio", "Tokio's multi-threaded runtime"},
    {"boost-fiber", "hearth-peer-native", "Boost.Fiber, round-robin on pinned threads"},
    {"boost-fiber-stealing", "hearth-peer-native", "Boost.Fiber, work-stealing and spinning"},
    {"pthreads", "hearth-peer-native", "a thread for each task"},
    {"by-hand", "",
     "hearth, with a pinned fiber for each shard, or long-lived ones in `per-request`"},
    {"bare-uring", "hearth-peer-native", "an io_uring loop on each worker, with no tasks"},
    {"bare-epoll", "hearth-peer-native", "an epoll loop on each worker, with no tasks"},
});

Fd as_file(const Job& job) {
  std::ostringstream out;
  write_job(out, job);
  const std::string text = out.str();
  Fd file{::memfd_create("job", MFD_CLOEXEC)};
  if (::pwrite(file.get(), text.data(), text.size(), 0) != std::ssize(text)) {
    throw std::system_error{errno, std::generic_category(), "cannot write a job"};
  }
  return file;
}

}  // namespace

std::filesystem::path Peer::path() const {
  return program.empty() ? "/proc/self/exe" : beside_self(program);
}

Figures Peer::run(const Job& job, const Interrupt& interrupt) const {
  if (job.data) throw Unsupported{"only hearth runs this workload"};
  const std::array<int, 2> ends = open_link(Link::pipe);
  const Fd output{ends[0]};
  Child child{{path(), std::string{name}}, {as_file(job).get(), Fd{ends[1]}.get(), ends[1]}};
  const Instant limit =
      Clock::now() + job.timing.warm_up + job.timing.measured + std::chrono::minutes{1};
  std::string answer;
  for (std::array<char, 4096> chunk{};;) {
    if (!interrupt.wait(limit, output.get())) throw Unsupported{"it ran a minute over its time"};
    const long count = ::read(output.get(), chunk.data(), chunk.size());
    if (count <= 0) break;
    if (answer.size() < chunk.size()) answer.append(chunk.data(), static_cast<std::size_t>(count));
  }
  const int status = child.wait();
  const std::string_view said = hearth::detail::text::trim(answer);
  if (WIFEXITED(status) && WEXITSTATUS(status) == cannot_run) throw Unsupported{std::string{said}};
  if (status != 0) throw Unsupported{"it failed, saying " + hearth::detail::text::quote(said)};
  std::istringstream line{answer};
  return read_figures(line);
}

std::span<const Peer> peers() noexcept { return known_peers; }

}  // namespace bench
