// What is kept of a cuBLAS call, in case one of its kernels faults.
#pragma once

#include "blas/call.h"
#include "blas/known_defects.h"
#include "blas/reproducer.h"
#include "timeline/library_call.h"

namespace cudaguard {

struct KeptCall {
  blas::Words words;
  blas::Scalars scalars;
  const blas::KnownDefect* defect = nullptr;
};

// Has `call` describe itself in a fault's finding. `signature` must stay valid for good.
void Keep(const blas::Signature& signature, const KeptCall& kept, LibraryCall& call);

}  // namespace cudaguard
