#include "blas/checks/cublas_faults.h"

#include <cstring>

#include "absl/strings/str_cat.h"
#include "blas/call_operands.h"
#include "blas/explain.h"
#include "shadow/shadow_table.h"

namespace cudaguard {
namespace {

std::optional<blas::Extent> AllocationAt(uint64_t address) {
  const std::optional<Allocation> allocation = Shadow().FindOuter(address);
  if (!allocation) return std::nullopt;
  return blas::Extent{allocation->address, allocation->size};
}

void AddOperand(const blas::Operand& operand, Finding& finding) {
  if (operand.Is(blas::kOnHost)) return;
  finding.details.push_back({"operand", DescribeOperand(operand)});
  if (const std::optional<Allocation> allocation = Shadow().Find(operand.address)) {
    finding.arguments.push_back(Describe(*allocation));
    finding.arguments.back().role = absl::StrCat("operand ", operand.name);
  }
}

// By now the call's descriptors and host arrays may be gone, so this reads no memory.
void DescribeForFault(const LibraryCall& call, Finding& finding) {
  KeptCall kept;
  std::memcpy(static_cast<void*>(&kept), call.arguments.data(), sizeof kept);
  const blas::Arguments arguments{static_cast<const blas::Signature*>(call.routine), kept.words};
  finding.details.push_back({"call", DescribeCall(arguments)});
  if (kept.defect != nullptr) {
    finding.hints.push_back(
        absl::StrCat("in ", call.library, " on this GPU, ", kept.defect->text, "."));
  }
  if (arguments.Has(blas::Parameter::group_count)) return;
  const blas::Operands operands =
      OperandsOf(arguments, kept.scalars.on_device).value_or(blas::Operands());
  for (const blas::Operand& operand : operands) AddOperand(operand, finding);
  if (call.operands_valid && finding.fault) {
    finding.fault->reproducer =
        WriteReproducer(arguments, kept.scalars, call.library, AllocationAt);
  }
}

}  // namespace

void Keep(const blas::Signature& signature, const KeptCall& kept, LibraryCall& call) {
  static_assert(sizeof kept <= sizeof call.arguments);
  std::memcpy(call.arguments.data(), &kept, sizeof kept);
  call.routine = &signature;
  call.describe = DescribeForFault;
}

}  // namespace cudaguard
