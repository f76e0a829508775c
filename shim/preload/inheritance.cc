#include "shim/preload/inheritance.h"

#include <dlfcn.h>
#include <unistd.h>

#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace cudaguard::preload {
namespace {

constexpr char kPreload[] = "LD_PRELOAD=";
constexpr char kOwn[] = "CUDAGUARD_";
constexpr char kOptOut[] = "CUDAGUARD_CHILDREN=0";
// These three exist only between exec and our constructor.
constexpr char kHidden[] = "CUDAGUARD_HIDDEN_";     // Then a whole entry.
constexpr char kCarried[] = "CUDAGUARD_CARRIED=1";  // We added ourselves to the end of LD_PRELOAD.
constexpr char kFailure[] = "CUDAGUARD_FAILURE=";   // Then "PID STATUS".
constexpr size_t kMostVariables = 16;
constexpr size_t kFailureBytes = 64;

char own_path[PATH_MAX];
// As they were at the start, each with the prefix kHidden, since `env -i` clears its own first.
char* variables[kMostVariables + 1];
const char* hidden[kMostVariables + 1];
bool opted_out;
int failed_process;
int failure_status;

bool StartsWith(const char* text, const char* prefix) {
  return std::strncmp(text, prefix, std::strlen(prefix)) == 0;
}

size_t Count(const char* const* entries) {
  size_t count = 0;
  while (entries != nullptr && entries[count] != nullptr) ++count;
  return count;
}

char* Find(char* const* entries, const char* prefix) {
  for (; entries != nullptr && *entries != nullptr; ++entries) {
    if (StartsWith(*entries, prefix)) return *entries;
  }
  return nullptr;
}

void Remember(const char* entry, bool is_hidden) {
  char* copy = nullptr;
  if (Count(variables) == kMostVariables || asprintf(&copy, "%s%s", kHidden, entry) < 0) return;
  variables[Count(variables)] = copy;
  if (is_hidden) hidden[Count(hidden)] = copy + std::strlen(kHidden);
}

// Returns what stays of the entry, or null.
char* Receive(char* entry, bool was_carried) {
  if (was_carried && StartsWith(entry, kPreload)) {
    const char* ours = std::strrchr(entry, ':');
    return ours != nullptr ? strndup(entry, ours - entry) : nullptr;
  }
  if (!StartsWith(entry, kOwn)) return entry;
  if (StartsWith(entry, kFailure)) {
    char* rest = nullptr;
    failed_process = static_cast<int>(std::strtol(entry + std::strlen(kFailure), &rest, 10));
    failure_status = static_cast<int>(std::strtol(rest, nullptr, 10));
    return nullptr;
  }
  if (std::strcmp(entry, kCarried) == 0) return nullptr;
  const bool is_hidden = StartsWith(entry, kHidden);
  Remember(is_hidden ? entry + std::strlen(kHidden) : entry, is_hidden);
  return is_hidden ? nullptr : entry;
}

// By hand, since a shell brings its own unsetenv.
[[gnu::constructor]] void ReceiveEnvironment() {
  Dl_info self{};
  if (own_path[0] != '\0' || environ == nullptr || dladdr(own_path, &self) == 0) return;
  // As given if it can be, since the real path may hold a character that LD_PRELOAD cannot.
  if (self.dli_fname[0] == '/' || realpath(self.dli_fname, own_path) == nullptr) {
    std::snprintf(own_path, sizeof own_path, "%s", self.dli_fname);
  }
  opted_out = Find(environ, kOptOut) != nullptr;
  const bool was_carried = Find(environ, kCarried) != nullptr;
  const size_t count = Count(environ);
  size_t kept = 0;
  for (size_t i = 0; i < count; ++i) {
    if (char* entry = Receive(environ[i], was_carried)) environ[kept++] = entry;
  }
  while (kept < count) environ[kept++] = nullptr;
}

bool MustCarry(char* const* wanted) {
  const char* preload = Find(wanted, kPreload);
  const char* slash = std::strrchr(own_path, '/');
  if (slash == nullptr || opted_out || Find(wanted, kOptOut) != nullptr) return false;
  // The loader complains of a library that it cannot open, as after a chroot.
  return (preload == nullptr || std::strstr(preload, slash + 1) == nullptr) &&
         std::strpbrk(own_path, ": ") == nullptr && access(own_path, R_OK) == 0;
}

size_t MostEntries(char* const* wanted) { return Count(wanted) + kMostVariables + 4; }

}  // namespace

const char* const* HiddenEnvironment() {
  ReceiveEnvironment();
  return hidden;
}

int InheritedFailure() {
  return failure_status != 0 && failed_process == getpid() ? failure_status : 0;
}

size_t BytesForNextEnvironment(char* const* wanted) {
  const char* preload = Find(wanted, kPreload);
  return MostEntries(wanted) * sizeof(char*) + kFailureBytes +
         std::strlen(preload != nullptr ? preload : kPreload) + std::strlen(own_path) + 2;
}

char* const* NextEnvironment(char* const* wanted, int failure, void* room) {
  const bool carries = MustCarry(wanted);
  if (!carries && failure == 0) return wanted;
  auto* const entries = static_cast<const char**>(room);
  char* text = reinterpret_cast<char*>(entries + MostEntries(wanted));
  const char** next = entries;
  for (size_t i = 0, count = Count(wanted); i < count; ++i) {
    if (!carries || !StartsWith(wanted[i], kPreload)) *next++ = wanted[i];
  }
  if (failure != 0) {
    std::snprintf(text, kFailureBytes, "%s%d %d", kFailure, getpid(), failure);
    *next++ = text;
    text += kFailureBytes;
  }
  if (carries) {
    const char* preload = Find(wanted, kPreload);
    *next++ = text;
    text = preload != nullptr ? stpcpy(stpcpy(text, preload), ":") : stpcpy(text, kPreload);
    stpcpy(text, own_path);
    *next++ = kCarried;
    for (char* const* variable = variables; *variable != nullptr; ++variable) *next++ = *variable;
  }
  *next = nullptr;
  return const_cast<char* const*>(entries);
}

}  // namespace cudaguard::preload
