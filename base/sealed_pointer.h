// Changes a pointer that the dynamic loader may have made read-only. Also used by the preloaded
// library, so it needs no other.
#pragma once

#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <span>

namespace cudaguard {

// Does nothing unless `place` is in the module's data.
inline void OverwritePointer(const dl_phdr_info& module, const void* place, void* target) {
  const uintptr_t page_mask = -static_cast<uintptr_t>(getpagesize());
  const uintptr_t offset = reinterpret_cast<uintptr_t>(place) - module.dlpi_addr;
  bool is_data = false, is_sealed = false;
  for (const ElfW(Phdr) & segment : std::span(module.dlpi_phdr, module.dlpi_phnum)) {
    if (offset - segment.p_vaddr >= segment.p_memsz) continue;
    is_data |= segment.p_type == PT_LOAD && (segment.p_flags & PF_W) != 0;
    is_sealed |= segment.p_type == PT_GNU_RELRO &&
                 offset < ((segment.p_vaddr + segment.p_memsz) & page_mask);
  }
  auto* page = reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(place) & page_mask);
  if (!is_data || (is_sealed && mprotect(page, getpagesize(), PROT_READ | PROT_WRITE) != 0)) return;
  *static_cast<void**>(const_cast<void*>(place)) = target;
  if (is_sealed) mprotect(page, getpagesize(), PROT_READ);
}

// The same in whichever module has it.
inline void OverwritePointer(const void* place, void* target) {
  struct Change {
    const void* place;
    void* target;
  } change{place, target};
  dl_iterate_phdr(
      [](dl_phdr_info* module, size_t /*size*/, void* data) {
        OverwritePointer(*module, static_cast<Change*>(data)->place,
                         static_cast<Change*>(data)->target);
        return 0;
      },
      &change);
}

}  // namespace cudaguard
