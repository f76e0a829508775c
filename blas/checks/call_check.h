// Decides whether a cuBLAS call may go ahead, and keeps what is needed if one of its kernels
// faults.
#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "blas/call.h"
#include "blas/checks/check.h"
#include "blas/known_defects.h"
#include "blas/library.h"
#include "blas/reproducer.h"
#include "shadow/use.h"

namespace cudaguard::blas {

// Lets the library read `bytes` past the end of the allocation at `address`.
using AddPadding = absl::FunctionRef<void(uint64_t address, uint64_t bytes)>;

class CallCheck {
 public:
  // Reports what is wrong with the call. `library` and its signature must stay valid for good.
  CallCheck(const Library& library, const Arguments& arguments, StackId stack, AddPadding pad);

  Judgement judgement() const { return judgement_; }
  Uses TakeUses() { return std::move(uses_); }

  // Adds the arguments and operands to a fault's finding. By then the call's descriptors and host
  // arrays may be gone, so this reads no memory.
  void DescribeForFault(Finding& finding) const;

  // Whether it may touch memory that is not among its uses.
  bool follows_pointers() const { return follows_pointers_; }

 private:
  Judgement Judge(const Arguments& arguments, StackId stack, AddPadding pad);
  Judgement JudgeUngrouped(const Arguments& arguments, StackId stack, AddPadding pad);

  const Library& library_;
  const Arguments arguments_;
  Scalars scalars_;
  const KnownDefect* defect_ = nullptr;
  Uses uses_;
  bool follows_pointers_ = false;
  Judgement judgement_;
};

}  // namespace cudaguard::blas
