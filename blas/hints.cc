#include "blas/hints.h"

#include <utility>

#include "absl/strings/str_format.h"
#include "blas/explain.h"
#include "blas/extent.h"

namespace cudaguard::blas {
namespace {

// What the program may have meant.
struct Change {
  Operand operand;
  std::string condition;  // Completes "... A would fit".
  std::string advice;
  bool only_if_exact = false;  // Too many wrong calls would merely fit with it.
};

void AddStepChanges(const Operand& operand, std::vector<Change>& changes) {
  if (operand.step.name == nullptr || operand.layout == Layout::kPacked) return;
  Operand changed = operand;
  std::string advice;
  if (operand.layout == Layout::kVector) {
    changed.step.value = 1;
    advice = absl::StrFormat("%s counts the elements visited, not the length of the array.",
                             NameOf(operand.columns));
  } else if (operand.layout == Layout::kBand) {
    if (!HasValidStep(operand)) return;
    changed.step.value = operand.below.value + operand.above.value + 1;
    advice = "Band storage has one row for each diagonal.";
  } else {
    changed.step.value = operand.rows.value;
    advice = absl::StrFormat("%s is the distance between the %s of %s as stored, at least %s.",
                             operand.step.name, ColumnsNoun(operand), operand.name,
                             NameOf(operand.rows));
  }
  changes.push_back(
      {changed, absl::StrFormat("with %s=%d", operand.step.name, changed.step.value), advice});
}

void AddTransposeChange(const Operand& operand, std::vector<Change>& changes) {
  if (operand.transpose.name == nullptr) return;
  Operand changed = operand;
  std::swap(changed.rows, changed.columns);
  changes.push_back(
      {changed,
       absl::StrFormat("with %s=%s", operand.transpose.name, operand.transpose.value ? "N" : "T"),
       absl::StrFormat("It would then be stored as %d x %d, column-major.", changed.rows.value,
                       changed.columns.value)});
}

void AddStrideChanges(const Operand& operand, std::vector<Change>& changes) {
  if (operand.stride.name == nullptr || operand.batch.value < 2) return;
  const auto add = [&](int64_t stride, const char* advice) {
    Operand changed = operand;
    changed.stride.value = stride;
    changes.push_back(
        {changed, absl::StrFormat("with %s=%d", operand.stride.name, stride), advice, true});
  };
  int64_t dense = 0;
  if (!__builtin_mul_overflow(operand.step.value, operand.columns.value, &dense)) {
    add(dense, "That is one member's size; a stride counts elements, not bytes.");
  }
  if (!operand.Is(kWritten)) add(0, "A stride of 0 uses the same input for the whole batch.");
}

void AddElementChanges(const Operand& operand, std::vector<Change>& changes) {
  const auto add = [&](uint32_t bits, const char* advice) {
    Operand changed = operand;
    changed.element.bits = bits;
    changes.push_back({changed,
                       absl::StrFormat("with %d-byte elements instead of %d-byte %s", bits / 8,
                                       operand.element.bits / 8, operand.element.plural),
                       advice, true});
  };
  if (operand.element.bits >= 32) {
    add(operand.element.bits / 2, operand.element.bits == 64 && !operand.element.complex
                                      ? "If it holds floats, call the S routine, not the D one."
                                      : "Check that the routine's type is the buffer's.");
  }
  if (operand.element.bits >= 16) add(8, "The allocation's size may lack a sizeof.");
}

// Whether the operand ends at `available` bytes, or would with its last column padded in full.
bool FillsExactly(Operand operand, uint64_t available) {
  if (ExtentOf(operand).bytes == available) return true;
  if (operand.step.value <= 0 || operand.layout == Layout::kPacked) return false;
  operand.layout = Layout::kMatrix;
  operand.rows = operand.step;
  return ExtentOf(operand).bytes == available;
}

std::string LimitHint(const Operand& operand, uint64_t offset, uint64_t size) {
  const uint64_t available = size - offset;
  if (operand.batch.value > 1) {
    const int64_t members = MembersThatFit(operand, available);
    if (members == 0) return "";
    return absl::StrFormat("with %s=%d, %s can be at most %d.", NameOf(operand.stride),
                           operand.stride.value, NameOf(operand.batch), members);
  }
  const int64_t most = ColumnsThatFit(operand, available);
  if (operand.columns.name == nullptr || most == 0) return "";
  const std::string limit = absl::StrFormat("%s can be at most %d.", operand.columns.name, most);
  const uint64_t element_bytes = operand.element.bits / 8;
  if (element_bytes == 0 || operand.layout == Layout::kPacked) return limit;
  const bool vector = operand.layout == Layout::kVector;
  const uint64_t step = vector ? 1 : operand.step.value;
  absl::string_view noun = ColumnsNoun(operand);
  std::string text =
      absl::StrFormat("the allocation holds %d %s", size / element_bytes / step, noun);
  if (operand.step.name != nullptr) {
    text = absl::StrFormat("with %s=%d %s", operand.step.name, operand.step.value, text);
  }
  if (offset == 0) return absl::StrFormat("%s, so %s", text, limit);
  return absl::StrFormat(
      "%s and %s starts at %s %d, so %s\n"
      "If %s is the last slice of a larger %s, limit %s to the %s that remain.",
      text, operand.name, noun.substr(0, noun.size() - 1), offset / element_bytes / step, limit,
      operand.name, vector ? "array" : "matrix", operand.columns.name, noun);
}

}  // namespace

std::vector<std::string> OverrunHints(const Operand& operand, uint64_t offset, uint64_t size) {
  if (operand.stride.value < 0 || operand.layout == Layout::kTiles) return {};
  const uint64_t available = size - offset;
  std::vector<Change> changes;
  AddTransposeChange(operand, changes);
  AddStepChanges(operand, changes);
  AddStrideChanges(operand, changes);
  AddElementChanges(operand, changes);

  std::vector<std::string> exact, loose;
  for (const Change& change : changes) {
    if (!HasValidStep(change.operand) || ExtentOf(change.operand).bytes > available) continue;
    const bool fills = FillsExactly(change.operand, available);
    // A slice of a larger matrix fits in many ways, none of them telling.
    if (!fills && (change.only_if_exact || offset != 0)) continue;
    (fills ? exact : loose)
        .push_back(absl::StrFormat("%s, %s would fit%s. %s", change.condition, operand.name,
                                   fills ? " exactly" : "", change.advice));
  }
  std::vector<std::string> hints = exact.empty() ? loose : exact;
  if (std::string limit = LimitHint(operand, offset, size); !limit.empty()) {
    hints.push_back(std::move(limit));
  }
  return hints;
}

}  // namespace cudaguard::blas
