// The CPUs of the threads and processes that fibers start, and of those that hearth leaves
// unpinned.
#include <fcntl.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <threads.h>

#include <array>
#include <filesystem>
#include <fstream>
#include <future>
#include <vector>

#include "os/cpu_set.hpp"
#include "support/live.hpp"
#include "support/sandbox.hpp"
#include "support/variable.hpp"

namespace hearth::test {
namespace {

using detail::os::CpuSet;

unsigned cpus_in_mask() { return CpuSet::of(0).value_or(CpuSet{}).size(); }

unsigned cpus_in_mask_of_new_thread() { return std::async(std::launch::async, cpus_in_mask).get(); }

int exit_status_of(pid_t child) {
  int how = -1;
  ::waitpid(child, &how, 0);
  return how;
}

bool forked_child_has(unsigned cpus) {
  const pid_t child = ::fork();
  if (child == 0) ::syscall(SYS_exit_group, cpus_in_mask() == cpus ? 0 : 1);
  return exit_status_of(child) == 0;
}

class Offspring : public testing::Test {
 protected:
  void SetUp() override {
    if (all < 2 || emulated()) GTEST_SKIP() << "it needs two real CPUs";
    if (sanitized()) GTEST_SKIP() << "a sanitizer may define the functions that start them";
  }

  static void on_pinned_worker(const std::function<void()>& body) {
    Runtime runtime{Options{.workers = 1}};
    if (runtime.run(cpus_in_mask) != 1) GTEST_SKIP() << runtime.describe();
    runtime.run(body);
    EXPECT_EQ(runtime.run(cpus_in_mask), 1U) << "the worker is pinned again";
  }

  const unsigned all = cpus_in_mask();
  // A command that succeeds if it has every CPU.
  std::string check = "test $(env -i nproc) = " + std::to_string(all);
};

TEST_F(Offspring, AThreadHasEveryCpuAndTheUsualTimerSlack) {
  const auto slack = [] { return ::prctl(PR_GET_TIMERSLACK); };
  const int usual = slack();
  on_pinned_worker([&] {
    EXPECT_EQ(cpus_in_mask_of_new_thread(), all);
    EXPECT_EQ(std::async(std::launch::async, slack).get(), usual);
    EXPECT_EQ(slack(), 1);
    thrd_t thread{};
    const auto count = [](void* /*nothing*/) { return static_cast<int>(cpus_in_mask()); };
    ASSERT_EQ(::thrd_create(&thread, count, nullptr), thrd_success);
    int counted = 0;
    ::thrd_join(thread, &counted);
    EXPECT_EQ(counted, static_cast<int>(all));
  });
}

TEST_F(Offspring, AThreadKeepsTheMaskThatItWasGiven) {
  on_pinned_worker([] {
    cpu_set_t one{};
    CPU_SET(static_cast<unsigned>(::sched_getcpu()), &one);
    pthread_attr_t attributes;
    ::pthread_attr_init(&attributes);
    ::pthread_attr_setaffinity_np(&attributes, sizeof one, &one);
    const auto count = [](void* into) -> void* {
      *static_cast<unsigned*>(into) = cpus_in_mask();
      return nullptr;
    };
    pthread_t thread{};
    unsigned counted = 0;
    ASSERT_EQ(::pthread_create(&thread, &attributes, count, &counted), 0);
    ::pthread_join(thread, nullptr);
    ::pthread_attr_destroy(&attributes);
    EXPECT_EQ(counted, 1U);
  });
}

TEST_F(Offspring, AProcessHasEveryCpu) {
  on_pinned_worker([&] {
    // NOLINTBEGIN(bugprone-command-processor,concurrency-mt-unsafe): they are what is tested
    EXPECT_EQ(std::system(check.c_str()), 0);
    EXPECT_EQ(::pclose(::popen(check.c_str(), "r")), 0);
    // NOLINTEND(bugprone-command-processor,concurrency-mt-unsafe)
    std::string shell = "/bin/sh";
    std::string option = "-c";
    const std::array<char*, 4> words{shell.data(), option.data(), check.data(), nullptr};
    pid_t child = 0;
    for (const auto start : {::posix_spawn, ::posix_spawnp}) {
      ASSERT_EQ(start(&child, words[0], nullptr, nullptr, words.data(), environ), 0);
      EXPECT_EQ(exit_status_of(child), 0);
    }
    EXPECT_TRUE(forked_child_has(all));
  });
}

// NOLINTBEGIN(bugprone-throwing-static-initialization,concurrency-mt-unsafe): it must precede
// main()
const bool early_child_had_every_cpu =
    std::getenv("FORK_BEFORE_MAIN") != nullptr &&
    Runtime{Options{.workers = 1}}.run([all = cpus_in_mask()] { return forked_child_has(all); });
// NOLINTEND(bugprone-throwing-static-initialization,concurrency-mt-unsafe)

TEST_F(Offspring, AProcessThatIsForkedBeforeMainHasEveryCpu) {
  const Variable asks{"FORK_BEFORE_MAIN", "1"};
  in_own_process([] { EXPECT_TRUE(early_child_had_every_cpu); });
}

TEST_F(Offspring, AProgramThatReplacesTheProcessHasEveryCpu) {
  const char* command = check.c_str();
  const std::vector<std::function<void()>> ways{
#if __GLIBC_PREREQ(2, 34)
      [&] {
        const std::array<const char*, 4> words{"sh", "-c", command, nullptr};
        ::execveat(AT_FDCWD, "/bin/sh", const_cast<char* const*>(words.data()), environ, 0);
      },
#endif
      [&] { ::execl("/bin/sh", "sh", "-c", command, nullptr); },
      [&] { ::execlp("sh", "sh", "-c", command, nullptr); },
      [&] { ::execle("/bin/sh", "sh", "-c", command, nullptr, environ); }};
  for (const auto& exec : ways) {
    in_own_process([&] {
      Runtime{Options{.workers = 1}}.run(exec);
      ADD_FAILURE() << "exec() failed";
    });
  }
}

TEST_F(Offspring, AProgramThatFollowsVforkHasTheUsualTimerSlack) {
  const std::string command =
      "test $(cat /proc/self/timerslack_ns) = " + std::to_string(::prctl(PR_GET_TIMERSLACK));
  on_pinned_worker([words = command.c_str()] {
    // NOLINTNEXTLINE(bugprone-unsafe-functions, clang-analyzer-security.insecureAPI.vfork)
    const pid_t child = ::vfork();
    if (child == 0) {
      ::execl("/bin/sh", "sh", "-c", words, nullptr);
      ::_exit(1);
    }
    EXPECT_EQ(exit_status_of(child), 0);
  });
}

TEST_F(Offspring, AFailureKeepsItsErrno) {
  on_pinned_worker([] {
    EXPECT_EQ(::execl("/nonexistent/program", "program", nullptr), -1);
    EXPECT_EQ(errno, ENOENT);
  });
}

TEST_F(Offspring, AThreadStaysWithinWhatTasksetAllows) {
  if (detail::sanitizers::has_tsan()) GTEST_SKIP() << "its own thread widens the process's mask";
  in_own_process([] {
    CpuSet::pin(::pthread_self(), static_cast<unsigned>(::sched_getcpu()));
    EXPECT_EQ(Runtime{}.run(cpus_in_mask_of_new_thread), 1U);
  });
}

// A cpuset below the process's own, which holds the process while it lasts.
class OwnCpuset {
 public:
  OwnCpuset() {
    std::string own;
    std::getline(std::ifstream{"/proc/self/cpuset"}, own);
    const bool is_first_version = std::filesystem::exists("/sys/fs/cgroup/cpuset");
    parent_ = (is_first_version ? "/sys/fs/cgroup/cpuset" : "/sys/fs/cgroup") + own;
    path_ = parent_ / ("hearth-test-" + std::to_string(::getpid()));
    const CpuSet mask = CpuSet::of(0).value_or(CpuSet{});
    for (unsigned cpu = 0; cpus_.size() < mask.size(); ++cpu) {
      if (mask.has(cpu)) cpus_.push_back(std::to_string(cpu));
    }
    std::string nodes;
    std::getline(std::ifstream{parent_ / "cpuset.mems"}, nodes);
    std::error_code refused;
    works_ = cpus_.size() >= 2 && std::filesystem::create_directory(path_, refused) &&
             put(path_ / "cpuset.mems", nodes) && put(path_ / "cpuset.cpus", cpus_[0]) &&
             put(path_ / "cgroup.procs", "0");
    // The kernel may remember a mask that this process inherited.
    if (works_) CpuSet::of(0).value_or(mask).replace_pin_of(::pthread_self());
  }
  OwnCpuset(const OwnCpuset&) = delete;
  OwnCpuset& operator=(const OwnCpuset&) = delete;
  ~OwnCpuset() {
    if (works_) put(parent_ / "cgroup.procs", "0");
    ::rmdir(path_.c_str());
  }

  [[nodiscard]] bool works() const { return works_; }
  void grow_to_two_cpus() { EXPECT_TRUE(put(path_ / "cpuset.cpus", cpus_[0] + "," + cpus_[1])); }

 private:
  static bool put(const std::filesystem::path& file, const std::string& text) {
    return (std::ofstream{file, std::ios::in} << text << '\n' << std::flush).good();
  }

  std::filesystem::path parent_;
  std::filesystem::path path_;
  std::vector<std::string> cpus_;
  bool works_ = false;
};

// Only a child may try whether it is allowed, so it leaves its answer in its exit status.
bool can_make_cpuset() {
  const pid_t child = ::fork();
  if (child == 0) {
    const bool works = OwnCpuset{}.works();
    std::_Exit(works ? 0 : 1);
  }
  return exit_status_of(child) == 0;
}

TEST(UnpinnedThreads, FollowACpusetThatGrows) {
  if (emulated() || sanitized() || !can_make_cpuset()) GTEST_SKIP() << "it needs its own cpuset";
  in_own_process([] {
    OwnCpuset cpuset;
    Runtime pinned{Options{.workers = 1}};
    Runtime unpinned{Options{.workers = 1, .pin = false}};
    Event has_grown;
    std::future<unsigned> started_before = pinned.run([&] {
      return std::async(std::launch::async, [&] { return has_grown.wait() ? cpus_in_mask() : 0; });
    });
    cpuset.grow_to_two_cpus();
    has_grown.set();
    EXPECT_EQ(started_before.get(), 2U);
    EXPECT_EQ(unpinned.run(cpus_in_mask), 2U);
    EXPECT_EQ(pinned.run([] { return blocking(cpus_in_mask).value(); }), 2U);
    EXPECT_EQ(pinned.run(cpus_in_mask_of_new_thread), 2U);
  });
}

TEST(UnpinnedThreads, AskForNoMaskOfTheirOwn) {
  if (emulated()) GTEST_SKIP() << "qemu-user has no seccomp";
  in_own_process([] {
    filter(SYS_sched_setaffinity, SECCOMP_RET_KILL_PROCESS, std::nullopt);
    Runtime runtime{Options{.workers = 2, .pin = false}};
    EXPECT_EQ(runtime.run([] { return blocking(cpus_in_mask).value(); }), cpus_in_mask());
  });
}

}  // namespace
}  // namespace hearth::test
