#include "kernels/modules/jit_options.h"

#include <algorithm>
#include <cstdint>

#include "absl/strings/str_cat.h"
#include "base/align.h"

namespace cudaguard {

std::string AssemblerOptionsFor(unsigned count, const CUjit_option* options, void* const* values) {
  constexpr uint64_t kRegistersInMultiprocessor = 65536, kMostRegisters = 255;
  std::string words;
  uint64_t registers = kMostRegisters, threads = 0, blocks = 1;
  for (unsigned index = 0; options != nullptr && values != nullptr && index < count; ++index) {
    const auto value = static_cast<uint32_t>(reinterpret_cast<uintptr_t>(values[index]));
    switch (options[index]) {
      case CU_JIT_MAX_REGISTERS:
        if (value != 0) registers = value;
        break;
      case CU_JIT_THREADS_PER_BLOCK:
      case CU_JIT_MAX_THREADS_PER_BLOCK:
        threads = value;
        break;
      case CU_JIT_MIN_CTA_PER_SM:
        blocks = std::max(value, 1u);
        break;
      case CU_JIT_OPTIMIZATION_LEVEL:
        absl::StrAppend(&words, " -O ", value);
        break;
      case CU_JIT_GENERATE_DEBUG_INFO:
        if (value != 0) words += " -g";
        break;
      case CU_JIT_CACHE_MODE:
        if (value == CU_JIT_CACHE_OPTION_CG) words += " -dlcm=cg";
        if (value == CU_JIT_CACHE_OPTION_CA) words += " -dlcm=ca";
        break;
      default:
        break;
    }
  }
  // Registers are handed out in eights, to four warps at a time.
  if (threads != 0) {
    const uint64_t fitting = kRegistersInMultiprocessor / RoundUp(threads * blocks, 128) / 8 * 8;
    registers = std::min(registers, fitting);
  }
  if (registers < kMostRegisters) absl::StrAppend(&words, " -maxrregcount=", registers);
  return words;
}

}  // namespace cudaguard
