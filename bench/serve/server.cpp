#include "serve/server.hpp"

#include <netinet/tcp.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <climits>
#include <memory>

#include "live/child.hpp"
#include "live/installed.hpp"
#include "live/peer.hpp"
#include "live/stage.hpp"
#include "serve/work.hpp"
#include "text/text.hpp"

namespace bench::serve {
namespace {

using hearth::detail::os::Fd;

struct Sample {
  Instant time;
  Duration cpu;
  hearth::Stats stats;
};

class Process {
 public:
  Process(const Server& server, Reading reading, const Cpus& cpus) {
    // Connections inherit no-delay, so no server has to ask for it.
    const int on = 1;
    ::setsockopt(listener_.fd.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    ::listen(listener_.fd.get(), INT_MAX);
    const std::array<int, 2> ends = open_link(Link::unix_socket);
    control_ = Fd{ends[0]};
    const Fd theirs{ends[1]};
    const Fd listening = std::move(listener_.fd);
    child_ = std::make_unique<Child>(
        std::vector<std::string>{server.program, std::string{server_command}, server.name,
                                 std::string{reading_names[static_cast<unsigned>(reading)]}},
        std::initializer_list{theirs.get(), theirs.get(), complaints_.get(), listening.get()},
        server.variables, cpus);
  }

  [[nodiscard]] const sockaddr_in& address() const noexcept { return listener_.address; }

  [[nodiscard]] Sample sample(bool with_stats) const {
    Sample now{Clock::now(), cpu_time_of(child_->pid()), {}};
    if (with_stats && (::send(control_.get(), "?", 1, MSG_NOSIGNAL) != 1 ||
                       ::recv(control_.get(), &now.stats, sizeof now.stats, MSG_WAITALL) <= 0)) {
      throw Unsupported{"it ended"};
    }
    return now;
  }

  // The start of what it has written to its standard error.
  [[nodiscard]] std::string complaint() const {
    std::string text(300, '\0');
    text.resize(static_cast<std::size_t>(
        std::max(0L, ::pread(complaints_.get(), text.data(), text.size(), 0))));
    return std::string{hearth::detail::text::trim(text)};
  }

 private:
  Loopback listener_;
  Fd control_;
  Fd complaints_{::memfd_create("complaints", MFD_CLOEXEC)};
  std::unique_ptr<Child> child_;
};

}  // namespace

Server Server::hearth(const hearth::Policy& policy, std::optional<hearth::IoBackend> io) {
  Server own{policy.to_string(),
             std::string{this_program},
             "hearth",
             {"HEARTH_POLICY=" + policy.to_string()},
             false};
  if (io) {
    const std::string name = io == hearth::IoBackend::uring ? "uring" : "epoll";
    own.label += " on " + name;
    own.variables.push_back("HEARTH_IO=" + name);
  }
  return own;
}

Server Server::other_build(const std::filesystem::path& hearth_bench) {
  return {hearth_bench, absolute(hearth_bench), "hearth"};
}

Server Server::of(const Peer& peer) {
  return {std::string{peer.name}, peer.path(), std::string{peer.name}, {}, true, peer};
}

Figures Server::run(Reading reading, const Cpus& cpus, const Load& load,
                    const Interrupt& interrupt) const {
  if (peer && !peer->suits(Peer::Role::server)) throw Unsupported{"it runs only in `compare`"};
  if (name == "by-hand" && (!load.data || load.data->suits_threads()))
    throw Unsupported{"this traffic has nothing to place by hand"};
  Server told = *this;
  if (std::optional<DataPlan> plan = load.data) {
    plan->by_hand = name == "by-hand";
    if (!plan->by_hand && name != "hearth" && (name != "threads" || !plan->suits_threads()))
      throw Unsupported{"it does not serve this traffic"};
    told.variables.push_back(plan_variable(*plan));
  }
  const Process process{told, reading, cpus};
  std::vector<Sample> samples;
  Figures figures;
  try {
    figures = apply(load, process.address(), interrupt,
                    [&] { samples.push_back(process.sample(!is_peer)); });
  } catch (const Unsupported&) {
    const std::string said = process.complaint();
    if (said.empty()) throw;
    throw Unsupported{"it failed, saying " + hearth::detail::text::quote(said)};
  }
  const Sample& first = samples.front();
  const Sample& last = samples.back();
  figures.stats = last.stats - first.stats;
  figures.cpus = seconds(last.cpu - first.cpu) / seconds(last.time - first.time);
  if (figures.throughput > 0 && !load.traffic.bursts) {
    figures.cpu_per_request = from_nanos(1e9 * figures.cpus / figures.throughput);
  }
  return figures;
}

}  // namespace bench::serve
