// What adding checks to a module yields, and its form in the cache.
#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "instrument/binary/cubin.h"
#include "instrument/binary/cubin_lines.h"
#include "instrument/device/access_site.h"
#include "instrument/device/kernel_layout.h"
#include "instrument/separable_cubin.h"
#include "kernels/modules/refusal.h"

namespace cudaguard {

// Everything but the code. Findings may arrive after an unload, so one in use is never destroyed.
struct CheckedModule {
  enum class HeapUse : uint8_t {
    kNone,
    kByName,  // It calls malloc or free, and all that does so has PTX.
    kHidden,
  };

  Refusal refusal;  // If set, the whole module runs unchanged.
  std::map<std::string, instrument::KernelLayout> checked;  // By mangled name, like `skipped`.
  std::map<std::string, Refusal> skipped;
  std::map<std::string, instrument::KernelResources> originals;  // What each took without checks.
  std::vector<std::string> globals;
  HeapUse heap_use = HeapUse::kNone;
  // Needed only for a finding, and megabytes unless compressed. KernelLayout::sites index it.
  std::vector<uint8_t> packed_sites;

  // For patched kernels, which are never cached.
  instrument::LineTable machine_lines;
  bool of_library = false;
};

struct BuiltModule {
  CheckedModule module;
  std::string cubin;
  // In place of `cubin`, if that has kernels that are left for ModuleParts. Never cached.
  std::shared_ptr<const instrument::SeparableCubin> separable;
};

// Of the parameter that holds byte `offset` of the kernel's packed parameters.
inline size_t ParameterIndex(std::span<const instrument::KernelLayout::Parameter> parameters,
                             uint32_t offset) {
  const auto after = std::ranges::upper_bound(parameters, offset, {},
                                              &instrument::KernelLayout::Parameter::offset);
  return after - parameters.begin() - 1;
}

CheckedModule::HeapUse HeapUseOf(const instrument::Cubin& cubin);

std::vector<uint8_t> PackSites(const std::vector<instrument::AccessSite>& sites);
// Unpacks them on first use. Thread-safe.
const std::vector<instrument::AccessSite>& SitesOf(const CheckedModule& module);

std::string Serialize(const BuiltModule& built);
std::optional<BuiltModule> Deserialize(std::string bytes);

}  // namespace cudaguard
