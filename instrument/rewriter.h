// Adds inline checks to a PTX module. Pure: no driver calls, no files.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "instrument/device/access_site.h"
#include "instrument/device/kernel_layout.h"

namespace cudaguard::instrument {

// A __device__ or __managed__ variable that the module defines. Accesses by name need nothing from
// the host; those through a pointer are unknown memory unless the variable is in the table.
struct GlobalVariable {
  std::string name;  // Mangled.
  uint64_t size = 0;
};

struct RewriteOptions {
  std::function<bool(const std::string& mangled_name)> wants_kernel;  // Null selects all.
  // The most registers a thread of that kernel may use; 0 or null for no limit.
  std::function<uint32_t(const std::string& mangled_name)> register_limit;
  // What the kernel used before; 0 or null if unknown.
  std::function<uint32_t(const std::string& mangled_name)> original_registers;
  // KernelResources::parameter_base of the original. Null will do only where no parameter is
  // aligned to more than 16 bytes.
  std::function<uint32_t(const std::string& mangled_name)> parameter_base;
  // If so, kernels that checks would slow down badly are left to the patcher. Null for no.
  std::function<bool()> patcher_works;
  // The module will be linked with others (-rdc), rewritten or not, in any mix.
  bool relocatable = false;
  // Record::site is this plus the index into RewrittenModule::sites. The parts of one link need
  // ranges that do not overlap, below 2^24.
  uint32_t first_site = 0;
};

struct RewrittenModule {
  std::string error;  // Empty on success; else why the module must run unchanged.
  std::string ptx;    // Without debug information: compile it optimised, also after -G.
  std::vector<KernelLayout> kernels;
  std::vector<AccessSite> sites;
  std::vector<GlobalVariable> globals;
};

RewrittenModule Rewrite(absl::string_view ptx, const RewriteOptions& options);

}  // namespace cudaguard::instrument
