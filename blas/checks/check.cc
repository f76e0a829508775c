#include "blas/checks/check.h"

#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/coverage.h"
#include "base/driver/driver.h"
#include "base/readable.h"
#include "blas/checks/pointer_arrays.h"
#include "blas/checks/problem.h"
#include "blas/extent.h"
#include "report/reporter.h"
#include "shadow/shadow_table.h"

namespace cudaguard::blas {
namespace {

using What = Problem::What;

bool IsUnused(const Operand& operand) {
  const Factor& factor = operand.factor;
  if (factor.name == nullptr) return false;
  if (factor.element.bits == 0) return true;  // It may be zero, for all we can tell.
  // Null would be an odd mistake, and is the usual way to pass an input that is scaled away.
  if (factor.host_value == nullptr) return operand.address == 0;
  return IsZero(factor.host_value, factor.element);
}

bool IsDeviceOnly(const Allocation& allocation) {
  const std::optional<Allocation> outer = Shadow().FindOuter(allocation.address);
  if (!outer || outer->kind != MemoryKind::kStreamOrdered) {
    return outer && outer->kind == MemoryKind::kDevice;
  }
  // A pool may hand out host or managed memory.
  return !IsReadable(reinterpret_cast<void*>(allocation.address), 1).value_or(true);
}

// A stride may be the distance between separate allocations, one for each member.
bool HasAllocationPerMember(const Operand& operand) {
  constexpr int64_t kMostMembers = 64;
  if (operand.batch.value < 2 || operand.batch.value > kMostMembers) return false;
  Sequence previous = 0;
  for (int64_t index = 0; index < operand.batch.value; ++index) {
    const Extent extent = ExtentOf(Member(operand, index));
    const RangeVerdict verdict = CheckRange(extent.begin, extent.bytes);
    if (verdict.status != RangeStatus::kInside) return false;
    if (verdict.allocation.allocated_at == previous) return false;
    previous = verdict.allocation.allocated_at;
  }
  return true;
}

// Judged by the allocation at its address, even if a negative stride leads far from there.
RangeVerdict Locate(const Operand& operand, const Extent& extent) {
  if (extent.begin == operand.address) return CheckRange(extent.begin, extent.bytes);
  RangeVerdict verdict = CheckRange(operand.address, 1);
  if (verdict.status == RangeStatus::kInside &&
      !verdict.allocation.Holds(extent.begin, extent.bytes)) {
    verdict.status = RangeStatus::kOverrun;
  }
  return verdict;
}

Operand PointersOf(const Operand& array) {
  return {.name = array.name,
          .address = array.address,
          .element = kPointer,
          .columns = array.batch,
          .factor = array.factor};
}

Operand MemberAt(Operand array, uint64_t address) {
  array.address = address;
  array.batch = {};
  return array;
}

bool IsInPlace(const Operand& output, const Operand& input) {
  if (!input.Is(kMayBeOutput) || input.address != output.address) return false;
  if (input.layout != Layout::kVector) return true;
  // Each element of a vector must feed only the result that replaces it.
  return std::min(output.rows.value, output.columns.value) == 1 &&
         ExtentOf(input).bytes == ExtentOf(output).bytes;
}

class Checker {
 public:
  Checker(const Arguments& arguments, std::span<const Operand> operands, StackId stack)
      : arguments_(arguments), operands_(operands), stack_(stack) {}

  Judgement Run(absl::FunctionRef<CUstream()> stream) {
    // Host scalars come first: the other checks read them.
    for (const Operand& operand : operands_) {
      if (operand.Is(kOnHost) && !operand.Is(kCopied)) CheckHostScalar(operand);
    }
    if (judgement_ != Judgement::kVerified) return judgement_;

    std::vector<Operand> arrays;
    for (const Operand& operand : operands_) {
      if (operand.Is(kOnHost) && !operand.Is(kCopied)) continue;
      if (!operand.Is(kPointerArray) || operand.element.bits == 0) {
        CheckMemory(operand);
      } else if (ExtentOf(operand).bytes > 0 && CheckMemory(PointersOf(operand))) {
        arrays.push_back(operand);
      }
    }
    if (judgement_ == Judgement::kRefused) return judgement_;
    if (!arrays.empty()) CheckMembers(arrays, stream());
    for (const Operand& output : operands_) {
      if (output.Is(kExclusive) && !output.Is(kPointerArray)) CheckOverlap(output);
    }
    return judgement_;
  }

 private:
  void Lower(Judgement judgement) { judgement_ = std::max(judgement_, judgement); }

  // `member` and `other_member` number the operands within their batches.
  void Raise(const Problem& problem, int64_t member = -1, int64_t other_member = -1) {
    Lower(Judgement::kUnverified);
    if (IsUnused(problem.operand) || IsUnused(problem.other)) return;
    const Site site{KindOf(problem), stack_, reinterpret_cast<uint64_t>(problem.operand.name),
                    OverrunOf(problem)};
    const Outcome outcome = Report(site, [&] {
      const std::string name = absl::StrCat(problem.operand.name, "[", member, "]");
      const std::string other_name = absl::StrCat(problem.other.name, "[", other_member, "]");
      Problem numbered = problem;
      if (member >= 0) numbered.operand.name = name.c_str();
      if (other_member >= 0) numbered.other.name = other_name.c_str();
      return Describe(numbered, arguments_, stack_);
    });
    if (outcome == Outcome::kReported && SeverityOf(problem) == Severity::kError) {
      Lower(Judgement::kRefused);
    }
  }

  void CheckHostScalar(const Operand& scalar) {
    if (scalar.address == 0) return Lower(Judgement::kUnverified);  // cuBLAS rejects it.
    if (scalar.element.bits == 0) {
      ++GapCounter(Gap::kCublasUntrackedOperand);
      return;
    }
    const RangeVerdict verdict = CheckRange(scalar.address, ExtentOf(scalar).bytes);
    if (verdict.status == RangeStatus::kUnknown) return;
    if (verdict.status != RangeStatus::kInside) return Raise({What::kOutOfRange, scalar, verdict});
    // A result is delivered by a copy, which also reaches device memory.
    if (!scalar.Is(kWritten) && IsDeviceOnly(verdict.allocation)) {
      Raise({What::kScalarOnDevice, scalar, verdict});
    }
  }

  // Returns whether the operand was found inside a live allocation.
  bool CheckMemory(const Operand& operand, int64_t member = -1) {
    if (operand.address == 0 && operand.Is(kOptional)) return false;
    const Extent extent = ExtentOf(operand);
    if (operand.element.bits != 0 && extent.bytes == 0) return true;
    const RangeVerdict verdict = extent.bytes == 0 ? RangeVerdict() : Locate(operand, extent);
    if (verdict.status == RangeStatus::kUnknown) {
      if (operand.Is(kOnHost)) return false;
      if (!operand.Is(kCopied) && extent.bytes != 0 && IsUnreachableFromDevice(operand.address)) {
        Raise({What::kUnreachable, operand}, member);
      } else {
        ++GapCounter(Gap::kCublasUntrackedOperand);
        Lower(Judgement::kUnverified);
      }
      return false;
    }
    if (verdict.status != RangeStatus::kInside && !HasAllocationPerMember(operand)) {
      Raise({What::kOutOfRange, operand, verdict}, member);
      return false;
    }
    if (operand.Is(kCopied) || operand.element.bits < 8) return true;
    if (operand.address % operand.element.part_bytes() != 0) {
      Raise({What::kMisaligned, operand, verdict}, member);
      return false;
    }
    // In these cases a fault could still be the program's doing.
    if (operand.Is(kLowerBound) || operand.Is(kIndices) || verdict.allocation.device != device_ ||
        operand.address % (operand.element.bits / 8) != 0) {
      Lower(Judgement::kUnverified);
    }
    return true;
  }

  // Scalars are left out: they are read before anything is written.
  static bool Collide(const Operand& output, const Operand& input) {
    if (input.Is(kWritten) || input.columns.name == nullptr) return false;
    return input.address != 0 && !IsInPlace(output, input) && Overlap(output, input);
  }

  void CheckOverlap(const Operand& output) {
    for (const Operand& input : operands_) {
      if (!input.Is(kPointerArray) && Collide(output, input)) {
        Raise({What::kOverlap, output, CheckRange(output.address, 1), input});
      }
    }
    if (output.batch.value < 2) return;
    const Operand first = Member(output, 0), second = Member(output, 1);
    if (Overlap(second, first)) {
      Raise({What::kOverlap, second, CheckRange(second.address, 1), first}, 1, 0);
    }
  }

  void CheckMembers(std::span<const Operand> arrays, CUstream stream) {
    const std::vector<std::vector<uint64_t>> pointers = ReadPointerArrays(arrays, stream, stack_);
    if (pointers.empty()) {
      ++GapCounter(Gap::kCublasPointerArrays);
      return Lower(Judgement::kUnverified);
    }
    for (size_t i = 0; i < arrays.size(); ++i) {
      bool inside = true;
      for (int64_t member = 0; inside && member < std::ssize(pointers[i]); ++member) {
        inside = CheckMemory(MemberAt(arrays[i], pointers[i][member]), member);
      }
      if (!inside || !arrays[i].Is(kExclusive)) continue;
      CheckMembersApart(arrays[i], pointers[i]);
      for (size_t j = 0; j < arrays.size(); ++j) {
        CheckMemberPairs(arrays[i], pointers[i], arrays[j], pointers[j]);
      }
    }
  }

  void CheckMemberPairs(const Operand& outputs, std::span<const uint64_t> output_pointers,
                        const Operand& inputs, std::span<const uint64_t> input_pointers) {
    const int64_t count = std::min(std::ssize(output_pointers), std::ssize(input_pointers));
    for (int64_t member = 0; member < count; ++member) {
      const Operand output = MemberAt(outputs, output_pointers[member]);
      const Operand input = MemberAt(inputs, input_pointers[member]);
      if (!Collide(output, input)) continue;
      return Raise({What::kOverlap, output, CheckRange(output.address, 1), input}, member, member);
    }
  }

  void CheckMembersApart(const Operand& outputs, std::span<const uint64_t> pointers) {
    std::vector<std::pair<uint64_t, int64_t>> by_address;
    for (const uint64_t pointer : pointers) by_address.emplace_back(pointer, by_address.size());
    std::ranges::sort(by_address);
    for (size_t i = 1; i < by_address.size(); ++i) {
      const Operand lower = MemberAt(outputs, by_address[i - 1].first);
      const Operand upper = MemberAt(outputs, by_address[i].first);
      if (!Overlap(upper, lower)) continue;
      return Raise({What::kOverlap, upper, CheckRange(upper.address, 1), lower},
                   by_address[i].second, by_address[i - 1].second);
    }
  }

  const Arguments& arguments_;
  std::span<const Operand> operands_;
  StackId stack_;
  const CUdevice device_ = CurrentDevice();
  Judgement judgement_ = Judgement::kVerified;
};

}  // namespace

Judgement CheckOperands(const Arguments& arguments, std::span<const Operand> operands,
                        StackId stack, absl::FunctionRef<CUstream()> stream) {
  return Checker(arguments, operands, stack).Run(stream);
}

}  // namespace cudaguard::blas
