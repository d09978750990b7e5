#include "live/peer.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <array>
#include <sstream>

#include "live/child.hpp"
#include "live/installed.hpp"
#include "live/stage.hpp"
#include "text/text.hpp"

namespace bench {
namespace {

using hearth::detail::os::Fd;

using enum Peer::Role;

constexpr auto known_peers = std::to_array<Peer>({
    {threads_peer, jobs, "", "a thread for each task, placed by the kernel"},
    {"boost-fiber", jobs, "hearth-peer-native", "Boost.Fiber, round-robin on pinned threads"},
    {"boost-fiber-stealing", jobs, "hearth-peer-native", "Boost.Fiber, work-stealing and spinning"},
    {"by-hand", both, "",
     "hearth, with a pinned fiber for each shard, or no new one in `per-request`"},
    {"threads", server, "", "a thread for each connection"},
    {"bare-epoll", server, "", "an epoll loop on each CPU, with no tasks; always reads roomily"},
    {"bare-uring", server, "hearth-peer-native", "a deferred io_uring loop on each CPU; likewise"},
    {"asio", server, "hearth-peer-native", "Boost.Asio, with a context on each CPU; likewise"},
    {"go", server, "hearth-peer-go", "a goroutine for each connection"},
    {"tokio", server, "hearth-peer-tokio", "a Tokio task for each connection"},
});

Fd as_file(const std::string& text) {
  Fd file{::memfd_create("job", MFD_CLOEXEC)};
  if (::pwrite(file.get(), text.data(), text.size(), 0) != std::ssize(text)) {
    throw std::system_error{errno, std::generic_category(), "cannot write a job"};
  }
  return file;
}

// Throws Unsupported unless the program succeeds by `limit`.
std::string output_of(std::vector<std::string> words, const std::string& input, Instant limit,
                      const Interrupt& interrupt) {
  const std::array<int, 2> ends = open_link(Link::pipe);
  const Fd output{ends[0]};
  // A peer's tasks never stop, so it reads their counts without joining them.
  Child child{std::move(words),
              {as_file(input).get(), Fd{ends[1]}.get(), ends[1]},
              {"TSAN_OPTIONS=report_bugs=0"}};
  std::string answer;
  for (std::array<char, 4096> chunk{};;) {
    if (!interrupt.wait(limit, output.get())) throw Unsupported{"it ran a minute over its time"};
    const long count = ::read(output.get(), chunk.data(), chunk.size());
    if (count <= 0) break;
    if (answer.size() < chunk.size()) answer.append(chunk.data(), static_cast<std::size_t>(count));
  }
  const int status = child.wait();
  const std::string said{hearth::detail::text::trim(answer)};
  if (WIFEXITED(status) && WEXITSTATUS(status) == cannot_run) throw Unsupported{said};
  if (status != 0) throw Unsupported{"it failed, saying " + hearth::detail::text::quote(said)};
  return said;
}

constexpr std::chrono::minutes overtime{1};

}  // namespace

std::filesystem::path Peer::path() const {
  return beside_self(program.empty() ? this_program : program);
}

Figures Peer::run(const Job& job, const Interrupt& interrupt) const {
  if (!suits(jobs)) throw Unsupported{"it runs only in `serve`"};
  if (job.data) throw Unsupported{"only hearth runs this workload"};
  std::ostringstream input;
  write_job(input, job);
  const Instant limit = Clock::now() + job.timing.warm_up + job.timing.measured + overtime;
  std::istringstream line{output_of({path(), std::string{name}}, input.str(), limit, interrupt)};
  return read_figures(line);
}

std::string Peer::version(const Interrupt& interrupt) const try {
  if (program.empty()) return {};
  return output_of({path(), "--version", std::string{name}}, "", Clock::now() + overtime,
                   interrupt);
} catch (const Unsupported&) {
  return {};  // its first round will say why
}

std::span<const Peer> peers() noexcept { return known_peers; }

}  // namespace bench
