// Symbol lookups that bypass our own dlsym hook.
#pragma once

#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace cudaguard {

void* RealDlsym(void* handle, const char* name);

// The path of the loaded module that holds `address`, or "" if none does.
std::string ModulePathOf(const void* address);

// The paths of those loaded modules that have a segment of at least that size.
std::vector<std::string> LoadedModules(size_t least_segment_bytes = 0);

// "cublas" for "/lib/libcublas.so.13", also with the hash that a wheel adds to a bundled library.
// Empty if `path` names no shared library.
absl::string_view LibraryName(absl::string_view path);

// Whether the module at `path` is one of NVIDIA's libraries other than the CUDA runtime. Their
// code is never rewritten and their allocations are never leaks.
bool IsNvidiaLibrary(const std::string& path);

}  // namespace cudaguard
