#include "shim/preload/deep_binding.h"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <cstring>
#include <span>
#include <utility>

#include "base/sealed_pointer.h"
#include "shim/preload/stubs.h"

namespace cudaguard::preload {
namespace {

// The loader appends new modules to its list. 0 if none is expected.
std::atomic<size_t> modules_before;

struct Walk {
  size_t first = SIZE_MAX;
  size_t count = 0;
};

// The segment of that type, or an empty one.
ElfW(Phdr) SegmentOf(const dl_phdr_info& module, uint32_t type) {
  for (const ElfW(Phdr) & segment : std::span(module.dlpi_phdr, module.dlpi_phnum)) {
    if (segment.p_type == type) return segment;
  }
  return {};
}

void Rebind(const dl_phdr_info& module) {
  const ElfW(Phdr) dynamic = SegmentOf(module, PT_DYNAMIC);
  if ((dynamic.p_flags & PF_W) == 0) return;  // The loader relocates only a writable one.
  uintptr_t values[DT_NUM] = {};
  for (auto* entry = reinterpret_cast<const ElfW(Dyn)*>(module.dlpi_addr + dynamic.p_vaddr);
       entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag < DT_NUM) values[entry->d_tag] = entry->d_un.d_val;
  }
  for (const auto& [table, bytes] : {std::pair(DT_JMPREL, DT_PLTRELSZ), {DT_RELA, DT_RELASZ}}) {
    for (const ElfW(Rela) & relocation :
         std::span(reinterpret_cast<const ElfW(Rela)*>(values[table]),
                   values[bytes] / sizeof(ElfW(Rela)))) {
      const uint32_t type = ELF64_R_TYPE(relocation.r_info);
      if (type != R_X86_64_JUMP_SLOT && type != R_X86_64_GLOB_DAT) continue;
      const auto& symbol =
          reinterpret_cast<const ElfW(Sym)*>(values[DT_SYMTAB])[ELF64_R_SYM(relocation.r_info)];
      if (symbol.st_shndx != SHN_UNDEF) continue;
      const char* name = reinterpret_cast<const char*>(values[DT_STRTAB]) + symbol.st_name;
      if (void* stub = UnversionedStub(name))
        OverwritePointer(module, reinterpret_cast<void*>(module.dlpi_addr + relocation.r_offset),
                         stub);
    }
  }
}

int Visit(dl_phdr_info* module, size_t /*size*/, void* data) {
  Walk& walk = *static_cast<Walk*>(data);
  // Our core has to reach the real ones.
  if (walk.count++ >= walk.first &&
      std::strstr(module->dlpi_name, "/libcudaguard-core.so") == nullptr) {
    Rebind(*module);
  }
  return 0;
}

}  // namespace

void ExpectDeeplyBoundLibrary() {
  RebindDeeplyBoundLibraries();
  Walk walk;
  dl_iterate_phdr(Visit, &walk);
  modules_before = walk.count;
}

void RebindDeeplyBoundLibraries() {
  Walk walk{.first = modules_before};
  if (walk.first == 0) return;
  dl_iterate_phdr(Visit, &walk);
  if (walk.count > walk.first) modules_before = 0;
}

}  // namespace cudaguard::preload
