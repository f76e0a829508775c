// Words of host memory that streams write their progress to. They stay readable after a fault,
// when the driver can no longer say how far a stream got. Not thread-safe.
#pragma once

#include <cuda.h>

#include <cstdint>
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

// Those of one context, which must be destroyed first.
class Breadcrumbs {
 public:
  explicit Breadcrumbs(CUcontext context);
  ~Breadcrumbs();
  Breadcrumbs(const Breadcrumbs&) = delete;
  Breadcrumbs& operator=(const Breadcrumbs&) = delete;

  Breadcrumb Take();
  void Give(Breadcrumb breadcrumb);

 private:
  void* page_;
  std::vector<Breadcrumb> unused_;
};

}  // namespace cudaguard
