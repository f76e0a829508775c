// How the device functions of all analyses read memory, parameters and special registers. They are
// pasted into every rewritten module, however old, so they use nothing newer than sm_35 offers.
#pragma once

#include "instrument/device/judge.h"

namespace cudaguard::instrument {

struct DeviceMemory {
  static CUDAGUARD_DEVICE uint64_t Read(uint64_t address, bool coherent = false) {
    uint64_t value;
    if (coherent) {
      asm volatile("ld.volatile.global.u64 %0, [%1];" : "=l"(value) : "l"(address));
    } else {
      asm volatile("ld.global.ca.u64 %0, [%1];" : "=l"(value) : "l"(address));
    }
    return value;
  }
  // Not volatile, so that this multiprocessor's cached reads see it.
  static CUDAGUARD_DEVICE void Write(uint64_t address, uint64_t value) {
    asm volatile("st.global.u64 [%0], %1;" : : "l"(address), "l"(value));
  }
};

CUDAGUARD_DEVICE uint64_t Parameter(uint32_t address) {
  uint64_t value;
  asm volatile("ld.param::entry.u64 %0, [%1];" : "=l"(value) : "r"(address));
  return value;
}

template <typename T>
CUDAGUARD_DEVICE volatile T& Global(uint64_t address) {
  return *static_cast<volatile T*>(__cvta_global_to_generic(address));
}

// Through a generic address, as local ones cannot be volatile. The rewriter makes it local again.
template <typename T>
CUDAGUARD_DEVICE volatile T& Local(uint32_t address) {
  uint64_t generic;
  asm("cvta.local.u64 %0, %1;" : "=l"(generic) : "l"(uint64_t{address}));
  return *reinterpret_cast<volatile T*>(generic);
}

template <typename T>
CUDAGUARD_DEVICE auto* Atomic(volatile T& word) {
  if constexpr (sizeof(T) == 8) {
    return reinterpret_cast<unsigned long long*>(const_cast<T*>(&word));
  } else {
    return const_cast<T*>(&word);
  }
}

#define CUDAGUARD_SPECIAL_REGISTER(function, name)         \
  CUDAGUARD_DEVICE uint32_t function() {                   \
    uint32_t value;                                        \
    asm volatile("mov.u32 %0, %%" name ";" : "=r"(value)); \
    return value;                                          \
  }
CUDAGUARD_SPECIAL_REGISTER(DynamicSharedBytes, "dynamic_smem_size")
CUDAGUARD_SPECIAL_REGISTER(TotalSharedBytes, "total_smem_size")
CUDAGUARD_SPECIAL_REGISTER(OwnLaneBit, "lanemask_eq")
#undef CUDAGUARD_SPECIAL_REGISTER

CUDAGUARD_DEVICE uint64_t Nanoseconds() {
  uint64_t value;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(value));
  return value;
}

}  // namespace cudaguard::instrument
