#include "blas/known_defects.h"

#include <algorithm>

#include "blas/extent.h"

namespace cudaguard::blas {
namespace {

bool IsMatrix(const Operand& operand) {
  return operand.layout == Layout::kMatrix || operand.layout == Layout::kRowMajor;
}

bool HasOverlappingMembers(const Operand& operand) {
  if (!IsMatrix(operand) || operand.batch.value < 2 || operand.Is(kPointerArray)) return false;
  const Extent first = ExtentOf(Member(operand, 0));
  return Member(operand, 1).address - first.begin < first.bytes;
}

bool HasHugeStep(const Operand& operand) {
  return IsMatrix(operand) && operand.element.bits >= 8 &&
         operand.step.value > INT32_MAX / (operand.element.bits / 8);
}

constexpr char kHugeStep[] =
    "cublasLtMatmul makes invalid accesses when a leading dimension exceeds 2 GiB (NVIDIA's "
    "CUB-9572, fixed in cuBLAS 13.1.1 and 13.2.2)";

// clang-format off
constexpr KnownDefect kDefects[] = {
    {"strided batched GEMM reads past its inputs when a stride is 0 or members overlap (NVIDIA's "
     "6040940, fixed in cuBLAS 13.6.1)", {13, 1, 0}, {13, 6, 1}, 120, 121, HasOverlappingMembers, 64 << 10},
    {kHugeStep, {12, 6, 3}, {13, 1, 1}, 90, 110, HasHugeStep, 0},
    {kHugeStep, {13, 2, 0}, {13, 2, 2}, 90, 110, HasHugeStep, 0},
};
// clang-format on

}  // namespace

const KnownDefect* FindKnownDefect(const Version& version, std::span<const Operand> operands,
                                   absl::FunctionRef<int()> capability) {
  for (const KnownDefect& defect : kDefects) {
    if (version < defect.introduced || version >= defect.fixed) continue;
    if (!std::ranges::any_of(operands, defect.is_triggered_by)) continue;
    const int device = capability();
    if (device >= defect.lowest_capability && device <= defect.highest_capability) return &defect;
  }
  return nullptr;
}

}  // namespace cudaguard::blas
