#include "shim/preload/loader.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "base/dlsym_version.h"
#include "shim/preload/inheritance.h"

namespace cudaguard::preload {
namespace {

constexpr int kCannotStart = 2;

std::atomic<const CoreInterface*> core;
char own_folder[PATH_MAX];
struct stat initial_stderr;
bool has_stderr;

void* Open(const char* path, int flags) {
  return reinterpret_cast<decltype(&dlopen)>(NextDlsym()(RTLD_NEXT, "dlopen"))(path, flags);
}

// Also a constructor, because the program may change its folder or reuse descriptor 2.
[[gnu::constructor]] void NoteStartingState() {
  Dl_info self{};
  if (own_folder[0] != '\0' || dladdr(own_folder, &self) == 0) return;
  has_stderr = fstat(STDERR_FILENO, &initial_stderr) == 0;
  if (realpath(self.dli_fname, own_folder) != nullptr) *std::strrchr(own_folder, '/') = '\0';
}

struct ModuleQuery {
  int skip;
  char path[PATH_MAX];
};

// One module at a time, since dlopen may not be called inside dl_iterate_phdr.
int CopyModulePath(dl_phdr_info* module, size_t /*size*/, void* data) {
  auto& query = *static_cast<ModuleQuery*>(data);
  if (query.skip-- > 0) return 0;
  std::snprintf(query.path, sizeof query.path, "%s", module->dlpi_name);
  return 1;
}

void* Lookup(void* handle, const char* name, const char* version) {
  const bool any_version = std::strcmp(version, "CUDAGUARD") == 0;
  return any_version ? NextDlsym()(handle, name) : dlvsym(handle, name, version);
}

bool IsOurs(void* function) {
  Dl_info self{};
  Dl_info other{};
  return dladdr(own_folder, &self) != 0 && dladdr(function, &other) != 0 &&
         self.dli_fbase == other.dli_fbase;
}

}  // namespace

Dlsym NextDlsym() {
  static std::atomic<Dlsym> next;
  if (next == nullptr) next = reinterpret_cast<Dlsym>(dlvsym(RTLD_NEXT, "dlsym", kDlsymVersion));
  return next;
}

void* FindReal(const char* name, const char* version) {
  if (void* real = Lookup(RTLD_NEXT, name, version)) return real;
  for (int index = 1;; ++index) {
    ModuleQuery query{.skip = index};
    if (dl_iterate_phdr(CopyModulePath, &query) == 0) return nullptr;
    void* module = Open(query.path, RTLD_LAZY | RTLD_NOLOAD);
    if (module == nullptr) continue;
    void* real = Lookup(module, name, version);
    if (real != nullptr && !IsOurs(real)) return real;  // The handle stays open, so it stays valid.
    dlclose(module);
  }
}

const CoreInterface* CoreIfLoaded() { return core; }

const CoreInterface& Core() {
  if (core == nullptr) {
    NoteStartingState();
    char path[PATH_MAX + 64];
    std::snprintf(path, sizeof path, "%s/cudaguard/libcudaguard-core.so", own_folder);
    void* library = Open(path, RTLD_NOW | RTLD_LOCAL);
    void* entry = library == nullptr ? nullptr : NextDlsym()(library, kCoreEntryPoint);
    if (entry == nullptr) Die("cannot start", dlerror());
    core = reinterpret_cast<CoreEntryPoint>(entry)(has_stderr ? &initial_stderr : nullptr,
                                                   HiddenEnvironment());
  }
  return *core;
}

void Die(const char* what, const char* detail) {
  dprintf(STDERR_FILENO, "cudaguard: %s: %s\n", what, detail);
  for (;;) syscall(SYS_exit_group, kCannotStart);
}

}  // namespace cudaguard::preload
