// Adds checks to one kernel or device function.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "instrument/bounds/check_plan.h"
#include "instrument/device/limit.h"

namespace cudaguard::instrument {

struct RewrittenFunction {
  Function function;
  std::vector<Item> data;  // What must be declared ahead of it.
  std::vector<uint32_t> parameter_roots;
  std::vector<uint8_t> root_traits;  // This and the next four as in KernelLayout.
  uint8_t other_traits = 0, sampled_checks = 0, defeated_checks = 0, cell_log = 2;
  std::vector<Limit> limits;
  uint32_t unchecked_instructions = 0;
  bool calls_unchecked_code = false;
  bool looks_up = false;
};

// What a kernel may take. See RewriteOptions.
struct Allowance {
  size_t parameter_bytes = 0;  // After the LaunchHeader.
  uint32_t register_limit = 0;
  uint32_t original_registers = 0;
};

// Whether it is a matrix kernel that has filled its registers, so that checks would make it spill.
bool WouldSpill(const Function& kernel, const Allowance& allowance);

// A kernel gains the launch parameter, and a device function becomes its twin. `passes_frame` says
// that the body calls twins.
RewrittenFunction RewriteFunction(Function function, ModuleContext& context,
                                  const Allowance& allowance, bool passes_frame);

}  // namespace cudaguard::instrument
