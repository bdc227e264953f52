#include "slicefit/base/process.hpp"

#include <algorithm>
#include <array>
#include <csignal>
#include <stdexcept>
#include <system_error>

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "slicefit/base/file.hpp"

namespace slicefit::base {
namespace {

std::vector<char*> pointers(std::vector<std::string>& texts) {
  std::vector<char*> result;
  result.reserve(texts.size() + 1);
  for (std::string& text : texts) result.push_back(text.data());
  result.push_back(nullptr);
  return result;
}

/// Returns 0, or an errno value.
int spawn(std::vector<std::string>& command, std::vector<std::string> env, int output,
          pid_t& child) {
  const std::size_t extra = env.size();
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const auto name = text.substr(0, text.find('=') + 1);
    const auto overrides = [&](const std::string& own) { return own.starts_with(name); };
    if (std::none_of(env.begin(), env.begin() + static_cast<long>(extra), overrides)) {
      env.emplace_back(text);
    }
  }
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
  posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
  // The server blocks its stop signals in every thread, which a child would inherit.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  const int error = posix_spawnp(&child, command.front().c_str(), &files, &attributes,
                                 pointers(command).data(), pointers(env).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  return error;
}

/// False if the end of the output did not come in time, or within the limit.
bool read_to_end(int input, std::chrono::seconds timeout, std::string& output) {
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  std::array<char, 4096> block{};
  while (output.size() <= kMiB && std::chrono::steady_clock::now() < deadline) {
    pollfd ready{input, POLLIN, 0};
    if (poll(&ready, 1, 100) <= 0) continue;
    const ssize_t size = read(input, block.data(), block.size());
    if (size <= 0) return size == 0;
    output.append(block.data(), static_cast<std::size_t>(size));
  }
  return false;
}

}  // namespace

std::string output_of(std::vector<std::string> command, std::vector<std::string> extra_env,
                      std::chrono::seconds timeout) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw std::system_error(errno, std::generic_category());
  pid_t child = 0;
  const int error = spawn(command, std::move(extra_env), ends[1], child);
  close(ends[1]);
  std::string output;
  const bool complete = error == 0 && read_to_end(ends[0], timeout, output);
  close(ends[0]);
  if (error != 0) {
    throw std::system_error(error, std::generic_category(), "cannot run " + command.front());
  }
  if (!complete) kill(child, SIGKILL);
  int status = 0;
  waitpid(child, &status, 0);
  if (!complete) {
    throw std::runtime_error(fmt::format("{} ran for over {} s or printed over 1 MiB",
                                         command.front(), timeout.count()));
  }
  if (!WIFEXITED(status) || WEXITSTATUS(status) != 0) {
    throw std::runtime_error(fmt::format("{} failed with status {}", command.front(),
                                         WIFEXITED(status) ? WEXITSTATUS(status) : status));
  }
  return output;
}

}  // namespace slicefit::base
