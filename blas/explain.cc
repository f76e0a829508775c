#include "blas/explain.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "blas/extent.h"

namespace cudaguard::blas {
namespace {

// One expression, written with names and with numbers.
struct Formula {
  std::string names, numbers;
};

Formula Plain(const Term& term) { return {NameOf(term), absl::StrCat(term.value)}; }

Formula Join(const Formula& left, const char* sign, const Formula& right) {
  return {absl::StrCat(left.names, sign, right.names),
          absl::StrCat(left.numbers, sign, right.numbers)};
}

// The distance from the first of `count` things to the last.
Formula Distance(const Term& count, const Term& step) {
  const char* bar = step.value < 0 ? "|" : "";
  return {absl::StrCat("(", NameOf(count), " - 1) * ", bar, NameOf(step), bar),
          absl::StrCat(count.value - 1, " * ", bar, step.value, bar)};
}

Formula OneMemberFormula(const Operand& operand) {
  if (operand.layout == Layout::kPacked) {
    const Formula order = Plain(operand.columns);
    return {absl::StrFormat("%1$s * (%1$s + 1) / 2", order.names),
            absl::StrFormat("%1$s * (%1$s + 1) / 2", order.numbers)};
  }
  if (operand.layout == Layout::kVector && operand.step.name == nullptr) {
    return Plain(operand.columns);
  }
  if (operand.layout != Layout::kBand) {
    return Join(Distance(operand.columns, operand.step), " + ", Plain(operand.rows));
  }
  const LastColumn last = LastColumnOf(operand);
  return {absl::StrCat("last column of the band * ", NameOf(operand.step), " + its length"),
          absl::StrCat(last.index, " * ", operand.step.value, " + ", last.length)};
}

std::string DescribeShape(const Operand& operand) {
  const auto sized = [&](const Formula& size, absl::string_view how) {
    const std::string names = size.names == size.numbers ? "" : size.names + " = ";
    return absl::StrCat(names, size.numbers, " ", operand.element.plural, how);
  };
  const Formula rows = Plain(operand.rows), columns = Plain(operand.columns);
  const Formula both = Join(rows, " x ", columns);
  switch (operand.layout) {
    case Layout::kMatrix:
      return sized(both, ", column-major");
    case Layout::kRowMajor:
      return sized(Join(columns, " x ", rows), ", row-major");
    case Layout::kTriangle:
      return sized(both, ", one triangle, column-major");
    case Layout::kBand:
      return sized(both, absl::StrFormat(", a band of %d diagonals below and %d above the main one",
                                         operand.below.value, operand.above.value));
    case Layout::kPacked:
      return sized(both, ", one triangle, packed");
    case Layout::kTiles:
      return absl::StrCat(columns.numbers, " groups of 32 columns of ", operand.element.plural);
    case Layout::kVector:
      break;
  }
  return sized(columns,
               operand.step.value == 1 ? "" : absl::StrCat(", ", operand.step.value, " apart"));
}

// The largest value of `term`, up to its present one, with which the operand fits.
int64_t LargestThatFits(Operand operand, Term Operand::*term, uint64_t available) {
  int64_t low = 0, high = (operand.*term).value;
  while (low < high) {
    const int64_t middle = high - (high - low) / 2;
    (operand.*term).value = middle;
    if (operand.layout == Layout::kTriangle) operand.rows = operand.columns;
    if (ExtentOf(operand).bytes <= available) {
      low = middle;
    } else {
      high = middle - 1;
    }
  }
  return low;
}

}  // namespace

std::string NameOf(const Term& term) {
  return term.name != nullptr ? term.name : absl::StrCat(term.value);
}

const char* ColumnsNoun(const Operand& operand) {
  if (operand.layout == Layout::kVector) return "elements";
  if (operand.layout == Layout::kTiles) return "groups of tiles";
  return operand.layout == Layout::kRowMajor ? "rows" : "columns";
}

std::string DescribeOperand(const Operand& operand) {
  std::string text = absl::StrFormat("%s = %#x, ", operand.name, operand.address);
  if (operand.batch.value != 1) {
    absl::StrAppend(&text, NameOf(operand.batch), " = ", operand.batch.value, " times ");
  }
  return text + DescribeShape(operand);
}

std::string DescribeExtent(const Operand& operand) {
  Formula formula = OneMemberFormula(operand);
  if (operand.batch.value != 1) {
    formula = Join(Distance(operand.batch, operand.stride), " + ", formula);
  }
  if (const uint32_t bits = operand.element.bits; bits != 8) {
    const std::string scale =
        bits < 8 ? absl::StrCat(" / ", 8 / bits) : absl::StrCat(" * ", bits / 8);
    const bool compound = formula.numbers.find(' ') != std::string::npos;
    for (std::string* text : {&formula.names, &formula.numbers}) {
      *text = compound ? absl::StrCat("(", *text, ")", scale) : *text + scale;
    }
  }
  const uint64_t bytes = ExtentOf(operand).bytes;
  std::string text = formula.names;
  if (formula.numbers != formula.names) absl::StrAppend(&text, " = ", formula.numbers);
  if (bytes == kBeyondAddressSpace) return text + " bytes, more than the address space";
  if (formula.numbers != absl::StrCat(bytes)) absl::StrAppend(&text, " = ", bytes);
  return text + " bytes";
}

int64_t ColumnsThatFit(const Operand& operand, uint64_t available) {
  return LargestThatFits(operand, &Operand::columns, available);
}

int64_t MembersThatFit(const Operand& operand, uint64_t available) {
  return LargestThatFits(operand, &Operand::batch, available);
}

std::string DescribeOutside(const Operand& operand, uint64_t available) {
  const bool batched = operand.batch.value > 1;
  const bool by_column = operand.layout == Layout::kMatrix || operand.layout == Layout::kRowMajor ||
                         (operand.layout == Layout::kVector && operand.step.value > 0);
  if (batched ? operand.stride.value <= 0 : !by_column || operand.columns.value == 1) return "";
  const int64_t first = (batched ? MembersThatFit : ColumnsThatFit)(operand, available);
  const int64_t last = (batched ? operand.batch : operand.columns).value - 1;
  absl::string_view noun = batched ? "members" : ColumnsNoun(operand);
  if (first < last) {
    return absl::StrFormat("%s %d to %d of %s lie outside", noun, first, last, operand.name);
  }
  noun.remove_suffix(1);
  return absl::StrFormat("%s %d of %s does not fit", noun, last, operand.name);
}

}  // namespace cudaguard::blas
