#include "report/output.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <csignal>
#include <optional>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"

namespace cudaguard {
namespace {

// Above the numbers that programs expect `open` to return, or pick for `dup2`.
constexpr int kLowestPrivateDescriptor = 700;
constexpr int kFullPipeWaitMs = 5000;

// All zeros if it was closed.
std::optional<struct stat> initial_stderr;

bool Refers(int descriptor, const struct stat& file) {
  struct stat now = {};
  return fstat(descriptor, &now) == 0 && now.st_dev == file.st_dev && now.st_ino == file.st_ino;
}

// A data file that merely took the free number 2 shows none of these signs.
bool StderrWasRedirected() {
  struct stat now = {};
  return fstat(STDERR_FILENO, &now) == 0 &&
         (isatty(STDERR_FILENO) != 0 || Refers(STDOUT_FILENO, now));
}

// Test runners move stderr to another descriptor while they capture output.
int FindOpenCopy(const struct stat& file) {
  DIR* folder = opendir("/proc/self/fd");
  if (folder == nullptr) return -1;
  const absl::Cleanup closer = [folder] { closedir(folder); };
  while (const dirent* entry = readdir(folder)) {
    int descriptor = -1;
    if (absl::SimpleAtoi(entry->d_name, &descriptor) && Refers(descriptor, file) &&
        (fcntl(descriptor, F_GETFL) & O_ACCMODE) != O_RDONLY) {
      return descriptor;
    }
  }
  return -1;
}

int StderrDescriptor() {
  if (!initial_stderr) fstat(STDERR_FILENO, &initial_stderr.emplace());
  if (Refers(STDERR_FILENO, *initial_stderr) || StderrWasRedirected()) return STDERR_FILENO;
  return FindOpenCopy(*initial_stderr);
}

int WriteWithSignalsBlocked(int descriptor, absl::string_view text) {
  while (!text.empty()) {
    const ssize_t written = TEMP_FAILURE_RETRY(write(descriptor, text.data(), text.size()));
    if (written >= 0) {
      text.remove_prefix(written);
      continue;
    }
    if (errno != EAGAIN) return errno;
    pollfd room = {.fd = descriptor, .events = POLLOUT};
    if (poll(&room, 1, kFullPipeWaitMs) == 0) return EAGAIN;
  }
  return 0;
}

}  // namespace

void SetInitialStderr(const struct stat* status) {
  initial_stderr.emplace();
  if (status != nullptr) initial_stderr = *status;
}

int WriteAll(int descriptor, absl::string_view text) {
  const absl::Cleanup keep_errno = [saved = errno] { errno = saved; };
  sigset_t blocked, original, pending;
  sigemptyset(&blocked);
  sigaddset(&blocked, SIGPIPE);
  sigaddset(&blocked, SIGXFSZ);
  pthread_sigmask(SIG_BLOCK, &blocked, &original);
  sigpending(&pending);
  const int error = WriteWithSignalsBlocked(descriptor, text);
  const int raised = error == EPIPE ? SIGPIPE : error == EFBIG ? SIGXFSZ : 0;
  if (raised != 0 && sigismember(&pending, raised) == 0) {
    sigset_t ours;
    sigemptyset(&ours);
    sigaddset(&ours, raised);
    const timespec no_wait = {};
    sigtimedwait(&ours, nullptr, &no_wait);
  }
  pthread_sigmask(SIG_SETMASK, &original, nullptr);
  return error;
}

Output::~Output() {
  if (Refers(descriptor_, opened_)) close(descriptor_);
}

int Output::Open(const std::string& path) {
  const absl::Cleanup keep_errno = [saved = errno] { errno = saved; };
  path_ = AbsolutePath(path);
  return Descriptor() < 0 ? errno : 0;
}

int Output::Write(absl::string_view text) {
  const absl::Cleanup keep_errno = [saved = errno] { errno = saved; };
  const int descriptor = Descriptor();
  return descriptor < 0 ? EBADF : WriteAll(descriptor, text);
}

void Output::WriteOrFallBack(absl::string_view text) {
  if (Write(text) != 0 && !path_.empty()) Output().Write(text);
}

bool Output::IsTerminal() {
  const absl::Cleanup keep_errno = [saved = errno] { errno = saved; };
  return isatty(Descriptor()) != 0;
}

int Output::Descriptor() {
  if (path_.empty()) return StderrDescriptor();
  if (Refers(descriptor_, opened_)) return descriptor_;
  // Without O_NONBLOCK, a named pipe that nobody reads would hang the program.
  descriptor_ =
      open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY | O_NONBLOCK, 0666);
  if (descriptor_ < 0) return -1;
  if (const int moved = fcntl(descriptor_, F_DUPFD_CLOEXEC, kLowestPrivateDescriptor); moved >= 0) {
    close(descriptor_);
    descriptor_ = moved;
  }
  fstat(descriptor_, &opened_);
  return descriptor_;
}

std::string AbsolutePath(const std::string& path) {
  char folder[PATH_MAX];
  if (absl::StartsWith(path, "/") || getcwd(folder, sizeof folder) == nullptr) return path;
  return absl::StrCat(folder, "/", path);
}

}  // namespace cudaguard
