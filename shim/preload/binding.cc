// Sends the program to our hooks, whether it links a function or looks it up.
#include <dlfcn.h>

#include <cerrno>
#include <cstdint>
#include <cstring>

#include "shim/kernel_calls.h"
#include "shim/preload/deep_binding.h"
#include "shim/preload/loader.h"
#include "shim/preload/stubs.h"

namespace cudaguard::preload {
namespace {

class KeepErrno {
 public:
  ~KeepErrno() { errno = saved_; }

 private:
  int saved_ = errno;
};

void* WrappingDlsym(void* handle, const char* name) {
  void* real = NextDlsym()(handle, name);
  if (real == nullptr) return nullptr;
  const KeepErrno keep;
  void* wrapper = Core().wrap(name, real);
  dlerror();  // The program's lookup succeeded, whatever became of ours.
  return wrapper;
}

bool IsDriver(const char* path) {
  const char* slash = std::strrchr(path, '/');
  const char* file = slash != nullptr ? slash + 1 : path;
  return std::strcmp(file, "libcuda.so.1") == 0 || std::strcmp(file, "libcuda.so") == 0;
}

}  // namespace

extern "C" void* cudaguard_bind(Stub& stub, void* /*first*/, void* /*second*/) {
  const KeepErrno keep;
  void* real = FindReal(stub.name, stub.version);
  if (real == nullptr) Die("no loaded library defines this function", stub.name);
  void* wrapper = Core().wrap(stub.name, real);
  dlerror();
  __atomic_store_n(&stub.target, wrapper, __ATOMIC_RELEASE);
  return wrapper;
}

extern "C" void* cudaguard_before_dlsym(Stub& /*stub*/, void* handle, void* name) {
  RebindDeeplyBoundLibraries();
  const auto* symbol = static_cast<const char*>(name);
  // RTLD_NEXT is another interposer, which sits behind us. RTLD_DEFAULT also searches the caller's
  // local scope, which only the real dlsym can tell.
  const bool ours = handle != RTLD_NEXT && symbol != nullptr &&
                    (IsExported(symbol) || MayTakeKernelArguments(symbol)) &&
                    (handle != RTLD_DEFAULT || NextDlsym()(RTLD_DEFAULT, symbol) != nullptr);
  return reinterpret_cast<void*>(ours ? &WrappingDlsym : NextDlsym());
}

extern "C" void* cudaguard_before_dlopen(Stub& stub, void* path, void* flags) {
  const KeepErrno keep;
  if ((reinterpret_cast<uintptr_t>(flags) & RTLD_DEEPBIND) != 0) ExpectDeeplyBoundLibrary();
  if (path != nullptr && IsDriver(static_cast<const char*>(path))) Core().driver_wanted();
  return NextDlsym()(RTLD_NEXT, stub.name);
}

}  // namespace cudaguard::preload

// AddressSanitizer refuses to start behind another preloaded library unless told otherwise.
extern "C" [[gnu::visibility("default")]] const char* __asan_default_options() {
  return "verify_asan_link_order=0";
}
