#include "blas/checks/call_check.h"

#include <algorithm>
#include <exception>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/coverage.h"
#include "base/driver/driver.h"
#include "blas/call_operands.h"
#include "blas/checks/workspaces.h"
#include "blas/explain.h"
#include "blas/extent.h"
#include "blas/lt_operands.h"
#include "instrument/device/kernel_layout.h"
#include "shadow/shadow_table.h"

namespace cudaguard::blas {
namespace {

using P = Parameter;

bool ScalarsOnDevice(const Library& library, const Arguments& arguments) {
  cublasPointerMode_t mode = CUBLAS_POINTER_MODE_HOST;
  if (arguments.Has(P::handle) && library.get_pointer_mode != nullptr) {
    library.get_pointer_mode(arguments.As<cublasHandle_t>(P::handle), &mode);
  }
  return mode == CUBLAS_POINTER_MODE_DEVICE;
}

CUstream StreamOf(const Library& library, const Arguments& arguments) {
  auto stream = arguments.As<CUstream>(P::stream);
  if (arguments.Has(P::handle) && library.get_stream != nullptr) {
    library.get_stream(arguments.As<cublasHandle_t>(P::handle), &stream);
  }
  return stream != nullptr ? stream : CU_STREAM_LEGACY;
}

Judgement PassOnInvalidCall() {
  ++GapCounter(Gap::kCublasInvalidArguments);
  return Judgement::kUnverified;
}

std::optional<Extent> AllocationAt(uint64_t address) {
  const std::optional<Allocation> allocation = Shadow().FindOuter(address);
  if (!allocation) return std::nullopt;
  return Extent{allocation->address, allocation->size};
}

// Then the output's old contents are an input too. cublasLt has an operand of its own for those.
bool HasNonZeroBeta(const Arguments& arguments, const Operands& operands) {
  const auto beta = std::ranges::find(operands, absl::string_view("beta"), &Operand::name);
  return arguments.signature->symbol().form != Form::kLt && beta != operands.end() &&
         beta->Is(kOnHost) && beta->address != 0 &&
         !IsZero(reinterpret_cast<const void*>(beta->address), beta->element);
}

// Only plain matrices and vectors have a shape that is touched in full, and of a batch the first.
void DescribeCertainUse(const Operand& operand, bool reads_output, Use& use) {
  const Factor& factor = operand.factor;
  const bool may_be_skipped = factor.name != nullptr && (factor.host_value == nullptr ||
                                                         IsZero(factor.host_value, factor.element));
  const bool is_plain = operand.layout == Layout::kMatrix || operand.layout == Layout::kRowMajor ||
                        operand.layout == Layout::kVector;
  if (!is_plain || may_be_skipped || operand.Is(kOnHost) || operand.Is(kCopied) ||
      operand.Is(kPointerArray) || operand.element.bits < 8 ||
      absl::StartsWith(operand.name, "workspace") || use.bytes >= kBeyondAddressSpace)
    return;
  const uint64_t element = operand.element.bits / 8;
  use.certain = {operand.address, operand.rows.value * element,
                 static_cast<uint64_t>(operand.columns.value),
                 std::abs(operand.step.value) * element};
  use.traits = operand.Is(kWritten) ? instrument::kPlainWrite : 0;
  if (!operand.Is(kWritten) || reads_output)
    use.traits |= instrument::kPlainRead | instrument::kComputes;
}

void AddOperand(const Operand& operand, Finding& finding) {
  if (operand.Is(kOnHost)) return;
  finding.details.push_back({"operand", DescribeOperand(operand)});
  if (const std::optional<Allocation> allocation = Shadow().Find(operand.address)) {
    finding.arguments.push_back(cudaguard::Describe(*allocation));
    finding.arguments.back().role = absl::StrCat("operand ", operand.name);
  }
}

}  // namespace

CallCheck::CallCheck(const Library& library, const Arguments& arguments, StackId stack,
                     AddPadding pad)
    : library_(library),
      arguments_{arguments.signature, arguments.words},
      judgement_(Judge(arguments, stack, pad)) {
  Shadow().Locate(uses_);
}

Judgement CallCheck::Judge(const Arguments& arguments, StackId stack, AddPadding pad) try {
  Judgement judgement = CheckWorkspace(arguments, stack);
  if (!arguments.Has(P::group_count))
    return std::max(judgement, JudgeUngrouped(arguments, stack, pad));
  const std::optional<std::vector<Arguments>> groups = SplitGroups(arguments);
  if (!groups) return PassOnInvalidCall();
  for (const Arguments& group : *groups)
    judgement = std::max(judgement, JudgeUngrouped(group, stack, pad));
  return judgement;
} catch (const std::exception&) {
  return Judgement::kUnverified;  // Out of host memory.
}

Judgement CallCheck::JudgeUngrouped(const Arguments& arguments, StackId stack, AddPadding pad) {
  const bool on_device = ScalarsOnDevice(library_, arguments);
  const std::optional<Operands> operands = arguments.signature->symbol().form == Form::kLt
                                               ? LtOperandsOf(arguments, library_)
                                               : OperandsOf(arguments, on_device);
  if (!operands) return PassOnInvalidCall();
  defect_ = FindKnownDefect(library_.version, *operands,
                            [] { return ComputeCapabilityOf(CurrentDevice()); });
  for (const Operand& operand : *operands) {
    if (defect_ != nullptr && defect_->padding != 0 && !operand.Is(kOnHost))
      pad(operand.address, defect_->padding);
    follows_pointers_ |=
        operand.Is(kPointerArray) || (operand.Is(kLowerBound) && operand.Is(kWritten));
    const Extent extent = ExtentOf(operand);
    if (extent.bytes == 0 || !Shadow().MayHold(extent.begin)) continue;
    uses_.push_back({extent.begin, extent.bytes, operand.name,
                     operand.Is(kWritten) ? Direction::kWrite : Direction::kRead});
    DescribeCertainUse(operand, operand.Is(kWritten) && HasNonZeroBeta(arguments, *operands),
                       uses_.back());
  }
  const Judgement judgement =
      CheckOperands(arguments, *operands, stack, [&] { return StreamOf(library_, arguments); });
  if (judgement == Judgement::kVerified) scalars_ = CopyScalars(*operands, on_device);
  return judgement;
}

void CallCheck::DescribeForFault(Finding& finding) const {
  finding.details.push_back({"call", DescribeCall(arguments_)});
  if (defect_ != nullptr) {
    finding.hints.push_back(
        absl::StrCat("in ", library_.name, " on this GPU, ", defect_->text, "."));
  }
  if (arguments_.Has(P::group_count)) return;
  for (const Operand& operand : OperandsOf(arguments_, scalars_.on_device).value_or(Operands())) {
    AddOperand(operand, finding);
  }
  if (judgement_ == Judgement::kVerified && finding.fault) {
    finding.fault->reproducer = WriteReproducer(arguments_, scalars_, library_.name, AllocationAt);
  }
}

}  // namespace cudaguard::blas
