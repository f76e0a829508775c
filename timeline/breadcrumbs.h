// Words of host memory that streams write their progress to. They stay readable after a fault,
// when the driver can no longer say how far a stream got. Not thread-safe.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <map>
#include <vector>

#include "base/sequence.h"

namespace cudaguard {

struct Breadcrumb {
  volatile uint64_t* word = nullptr;  // Null if none could be had.
  CUdeviceptr device_address = 0;

  // Enqueues the write of `sequence`.
  void Drop(CUstream stream, Sequence sequence) const;
  Sequence Reached() const { return word != nullptr ? *word : 0; }
};

class Breadcrumbs {
 public:
  Breadcrumb Take(CUcontext context);
  void Give(CUcontext context, Breadcrumb breadcrumb);
  // Call once the context is destroyed.
  void Forget(CUcontext context);

 private:
  struct Page {
    void* memory = nullptr;
    std::vector<Breadcrumb> unused;
  };
  std::map<CUcontext, Page> pages_;
};

}  // namespace cudaguard
