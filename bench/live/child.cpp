#include "live/child.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <future>
#include <utility>

#include "text/text.hpp"

namespace bench {
namespace {

using hearth::detail::os::Fd;

std::vector<char*> pointers_to(std::vector<std::string>& texts, char** then = nullptr) {
  std::vector<char*> pointers;
  pointers.reserve(texts.size());
  for (std::string& text : texts) pointers.push_back(text.data());
  for (; then != nullptr && *then != nullptr; ++then) pointers.push_back(*then);
  pointers.push_back(nullptr);
  return pointers;
}

// On a disk if possible, since a server's log may be long.
Fd temporary_file() {
  Fd file{::open(P_tmpdir, O_TMPFILE | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR)};
  if (!file) file = Fd{::memfd_create("output", MFD_CLOEXEC)};
  if (!file) throw std::system_error{errno, std::generic_category(), "a temporary file"};
  return file;
}

}  // namespace

std::filesystem::path beside_self(std::string_view path) {
  return (std::filesystem::read_symlink(this_program).parent_path() / path).lexically_normal();
}

std::filesystem::path manual_page(std::string_view name) {
  return beside_self(HEARTH_BIN_TO_MANUAL) / name;
}

pid_t spawn(std::vector<std::string> words, const std::vector<int>& descriptors,
            std::vector<std::string> variables, const serve::Cpus& cpus) {
  const std::vector<char*> arguments = pointers_to(words);
  const std::vector<char*> environment = pointers_to(variables, environ);
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  for (int number = 0; const int descriptor : descriptors) {
    ::posix_spawn_file_actions_adddup2(&actions, descriptor, number++);
  }
  pid_t pid = 0;
  // A thread of its own, so that only the child inherits these CPUs.
  const auto start = [&] {
    serve::use_only(cpus);
    return ::posix_spawn(&pid, arguments[0], &actions, nullptr, arguments.data(),
                         environment.data());
  };
  const int error = std::async(std::launch::async, start).get();
  ::posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw Unsupported{words[0] + ": " + std::generic_category().message(error)};
  return pid;
}

Child::Child(std::vector<std::string> words, std::vector<std::string> variables,
             const serve::Cpus& cpus, Fd listener)
    : output_{temporary_file()} {
  const std::array<int, 2> ends = open_link(Link::unix_socket);
  socket_ = Fd{ends[0]};
  const Fd theirs{ends[1]};
  std::vector descriptors{theirs.get(), output_.get(), output_.get()};
  if (listener) descriptors.push_back(listener.get());
  pid_ = spawn(std::move(words), descriptors, std::move(variables), cpus);
}

Child::~Child() {
  if (pid_ == 0) return;
  ::kill(pid_, SIGKILL);
  wait();
}

int Child::wait() noexcept {
  int status = 0;
  ::waitpid(std::exchange(pid_, 0), &status, 0);
  return status;
}

std::ifstream Child::output() const {
  return std::ifstream{"/proc/self/fd/" + std::to_string(output_.get())};
}

std::string Child::first_words() const {
  std::array<char, 300> text{};
  output().read(text.data(), text.size() - 1);
  return std::string{hearth::detail::text::trim(text.data())};
}

Unsupported Child::complaint() const {
  return Unsupported{"it failed, saying " + hearth::detail::text::quote(first_words())};
}

}  // namespace bench
