#pragma once

#include "report/finding.h"

namespace cudaguard {

// A kernel that reads 4 bytes just past 400, launched by Step and allocated by Setup.
inline Finding SampleFinding() {
  const Frame main{"main", "/src/main.cc", 31, "/bin/app", 0x1100};
  return {
      .kind = Kind::kOutOfBoundsRead,
      .message = "scale reads past the end",
      .stack = {{"ns::Step(int)", "/src/lib/step.cu", 58, "/lib/libstep.so.2", 0x2200}, main},
      .api = "cudaLaunchKernel",
      .kernel = KernelInfo{"void scale<float, 4>(float*)", "/src/lib/scale.cuh", 7},
      .access = AccessInfo{0x7f0000000190, 4, 400},
      .allocation =
          AllocationInfo{.address = 0x7f0000000000,
                         .size = 400,
                         .stack = {{"Setup()", "/src/setup.cc", 17, "/bin/app", 0x1300}, main}},
  };
}

}  // namespace cudaguard
