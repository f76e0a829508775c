// The exported jump stubs. A stub ends in a tail jump, so the function it reaches sees the
// program's own arguments and return address; dlsym and dlopen depend on the latter.
#pragma once

namespace cudaguard::preload {

struct Stub {
  void* target;  // At first the trampoline, which jumps to whatever `resolve` returns.
  const char* name;
  const char* version;
  void* (*resolve)(Stub& stub, void* first_argument, void* second_argument);
  void* entry;  // The exported code.
};

// Whether `name` is in shim/exports.inc.
bool IsExported(const char* name);
// Our dlsym, or our stub of the driver's function `name`; else null.
void* UnversionedStub(const char* name);

}  // namespace cudaguard::preload

// The `resolve` functions that the stubs name.
extern "C" {
void* cudaguard_bind(cudaguard::preload::Stub& stub, void* first, void* second);
void* cudaguard_before_dlsym(cudaguard::preload::Stub& stub, void* handle, void* name);
void* cudaguard_before_dlopen(cudaguard::preload::Stub& stub, void* path, void* flags);
}
