#include "stacks/module_map.h"

#include <elfutils/libdwfl.h>
#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <mutex>

#include "absl/cleanup/cleanup.h"
#include "absl/container/btree_map.h"
#include "absl/strings/escaping.h"
#include "absl/strings/strip.h"
#include "base/immortal.h"
#include "base/mutex.h"

namespace cudaguard {
namespace {

struct Module {
  std::string path;
  std::string build_id;
  bool operator==(const Module&) const = default;
};

struct LoadedModule {
  Module module;
  uint64_t begin = UINT64_MAX;
  uint64_t end = 0;
  uint64_t bias = 0;
  uint64_t number = 0;
};

std::string BuildIdIn(const char* notes, const Elf64_Phdr& segment) {
  const auto aligned = [&](uint64_t at) {
    const uint64_t alignment = segment.p_align == 8 ? 8 : 4;
    return (at + alignment - 1) & -alignment;
  };
  for (uint64_t at = 0; at + sizeof(Elf64_Nhdr) <= segment.p_memsz;) {
    const auto& note = *reinterpret_cast<const Elf64_Nhdr*>(notes + at);
    const uint64_t value = aligned(at + sizeof(note) + note.n_namesz);
    if (note.n_type == NT_GNU_BUILD_ID && std::strcmp(notes + at + sizeof(note), "GNU") == 0) {
      return absl::BytesToHexString({notes + value, note.n_descsz});
    }
    at = aligned(value + note.n_descsz);
  }
  return "";
}

// The loader's name for a module may be relative to a folder that the program has since left.
std::string MappedFileAt(uint64_t address) {
  static const Dwfl_Callbacks kCallbacks{};
  Dwfl* const process = dwfl_begin(&kCallbacks);
  const absl::Cleanup end = [&] { dwfl_end(process); };
  dwfl_linux_proc_report(process, getpid());
  dwfl_report_end(process, nullptr, nullptr);
  const char* path = dwfl_module_info(dwfl_addrmodule(process, address), nullptr, nullptr, nullptr,
                                      nullptr, nullptr, nullptr, nullptr);
  return path == nullptr ? "" : std::string(absl::StripSuffix(path, " (deleted)"));
}

// Its `end` is 0 for code that was generated at run time.
LoadedModule AskLoader(uint64_t address) {
  struct Search {
    uint64_t address;
    LoadedModule found;
  } search{address};
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t, void* data) {
        auto& [address, found] = *static_cast<Search*>(data);
        const std::span segments(info->dlpi_phdr, info->dlpi_phnum);
        LoadedModule loaded{.bias = info->dlpi_addr};
        for (const Elf64_Phdr& segment : segments) {
          if (segment.p_type != PT_LOAD) continue;
          loaded.begin = std::min(loaded.begin, loaded.bias + segment.p_vaddr);
          loaded.end = std::max(loaded.end, loaded.bias + segment.p_vaddr + segment.p_memsz);
        }
        if (address < loaded.begin || address >= loaded.end) return 0;
        loaded.module.path = info->dlpi_name;
        for (const Elf64_Phdr& segment : segments) {
          if (segment.p_type != PT_NOTE || !loaded.module.build_id.empty()) continue;
          loaded.module.build_id =
              BuildIdIn(reinterpret_cast<const char*>(loaded.bias + segment.p_vaddr), segment);
        }
        found = std::move(loaded);
        return 1;
      },
      &search);
  if (search.found.end != 0 && !search.found.module.path.starts_with('/')) {
    search.found.module.path = MappedFileAt(address);
  }
  return search.found;
}

class ModuleMap {
 public:
  CodePlace Locate(uint64_t address, uint64_t unloads) {
    std::unique_lock lock(mutex_);
    if (unloads > unloads_) loaded_.clear();
    unloads_ = std::max(unloads_, unloads);
    auto found = loaded_.upper_bound(address);
    if (found == loaded_.end() || address < found->second.begin) {
      lock.unlock();  // A thread that holds the loader's lock may be waiting for ours.
      LoadedModule loaded = AskLoader(address);
      lock.lock();
      if (loaded.end == 0) return {0, address};
      loaded.number = std::ranges::find(modules_, loaded.module) - modules_.begin();
      if (loaded.number == modules_.size()) modules_.push_back(loaded.module);
      found = loaded_.insert_or_assign(loaded.end, loaded).first;
    }
    return {found->second.number, address - found->second.bias};
  }

  Module Get(uint64_t number) {
    const std::lock_guard lock(mutex_);
    return number < modules_.size() ? modules_[number] : Module{};
  }

 private:
  Mutex mutex_{LockRank::kLeaf};
  std::vector<Module> modules_{1};                  // By number; 0 is no module.
  absl::btree_map<uint64_t, LoadedModule> loaded_;  // By end address.
  uint64_t unloads_ = 0;
};

}  // namespace

std::vector<CodePlace> LocateCode(std::span<void* const> addresses) {
  const uint64_t unloads = CountModules().unloaded;
  std::vector<CodePlace> places;
  places.reserve(addresses.size());
  for (const void* address : addresses) {
    // A return address may belong to the next line; the byte before it is in the call.
    const uint64_t call = reinterpret_cast<uint64_t>(address) - 1;
    places.push_back(Immortal<ModuleMap>().Locate(call, unloads));
  }
  return places;
}

Frame UnnamedFrame(CodePlace place) {
  Module module = Immortal<ModuleMap>().Get(place.module);
  return {.module = std::move(module.path),
          .offset = place.offset,
          .build_id = std::move(module.build_id)};
}

ModuleCounts CountModules() {
  // Asking takes a process-wide lock, and unloading one library and loading another takes longer
  // than this.
  constexpr std::chrono::microseconds kFreshFor(20);
  thread_local std::chrono::steady_clock::time_point asked;
  thread_local ModuleCounts counts;
  if (const auto now = std::chrono::steady_clock::now(); now - asked > kFreshFor) {
    asked = now;
    dl_iterate_phdr(
        [](dl_phdr_info* info, size_t, void*) {
          counts = {info->dlpi_adds, info->dlpi_subs};
          return 1;
        },
        nullptr);
  }
  return counts;
}

}  // namespace cudaguard
