// Symbol lookups that bypass our own dlsym hook.
#pragma once

#include <string>

namespace cudaguard {

// The version of dlsym that every x86-64 glibc has: in libdl before 2.34, and in libc since.
inline constexpr char kDlsymVersion[] = "GLIBC_2.2.5";

void* RealDlsym(void* handle, const char* name);

// The path of the loaded module that holds `address`, or "" if none does.
std::string ModulePathOf(const void* address);

// Whether the module at `path` is one of NVIDIA's libraries other than the CUDA runtime. Their
// code is never rewritten and their allocations are never leaks.
bool IsNvidiaLibrary(const std::string& path);

}  // namespace cudaguard
