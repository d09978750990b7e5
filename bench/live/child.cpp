#include "live/child.hpp"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <future>
#include <utility>

#include "live/installed.hpp"
#include "live/stage.hpp"

namespace bench {
namespace {

std::vector<char*> pointers_to(std::vector<std::string>& texts, char** then = nullptr) {
  std::vector<char*> pointers;
  pointers.reserve(texts.size());
  for (std::string& text : texts) pointers.push_back(text.data());
  for (; then != nullptr && *then != nullptr; ++then) pointers.push_back(*then);
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

Child::Child(std::vector<std::string> words, std::initializer_list<int> descriptors,
             std::vector<std::string> variables, const serve::Cpus& cpus) {
  const std::vector<char*> arguments = pointers_to(words);
  const std::vector<char*> environment = pointers_to(variables, environ);
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  for (int number = 0; const int descriptor : descriptors) {
    ::posix_spawn_file_actions_adddup2(&actions, descriptor, number++);
  }
  // A thread of its own, so that only the child inherits these CPUs.
  const auto spawn = [&] {
    serve::use_only(cpus);
    return ::posix_spawn(&pid_, arguments[0], &actions, nullptr, arguments.data(),
                         environment.data());
  };
  const int error = std::async(std::launch::async, spawn).get();
  ::posix_spawn_file_actions_destroy(&actions);
  if (error == ENOENT) throw Unsupported{how_to_get(words[0])};
  if (error != 0) throw Unsupported{words[0] + ": " + std::generic_category().message(error)};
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

}  // namespace bench
