#include "cli/formats/drawing.h"

#include <algorithm>
#include <iterator>
#include <map>

#include "absl/numeric/int128.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "cli/formats/common.h"
#include "report/text.h"

namespace cudaguard {
namespace {

using Offset = absl::int128;  // Holds any sum of 64-bit offsets and sizes.

constexpr double kLeft = 110, kWidth = 740, kCanvasWidth = 900;
// Room for its label, however few bytes or columns a stretch is.
constexpr double kNarrowestStretch = 130;
constexpr uint64_t kMostColumnsRuled = 64;

// Places marks from left to right, in proportion as far as kNarrowestStretch allows.
class Axis {
 public:
  Axis(std::initializer_list<Offset> marks) {
    for (const Offset mark : marks) x_[mark] = kLeft;
    const auto span = static_cast<double>(x_.rbegin()->first - x_.begin()->first);
    const double shared = kWidth - kNarrowestStretch * static_cast<double>(x_.size() - 1);
    for (auto previous = x_.begin(), mark = std::next(previous); mark != x_.end();
         previous = mark++) {
      mark->second = previous->second + kNarrowestStretch +
                     shared * static_cast<double>(mark->first - previous->first) / span;
    }
  }

  double operator[](Offset mark) const { return x_.at(mark); }
  const std::map<Offset, double>& marks() const { return x_; }

 private:
  std::map<Offset, double> x_;
};

std::string Number(Offset value) { return absl::StrFormat("%d", value); }

std::string Text(double x, double y, const char* style, absl::string_view text) {
  return absl::StrFormat(R"(<text x="%.1f" y="%.1f" class="%s">%s</text>)", x, y, style,
                         EscapeMarkup(text));
}

std::string Line(double x, double top, double bottom, const char* style) {
  return absl::StrFormat(R"(<path d="M%.1f %.1fV%.1f" class="%s"/>)", x, top, bottom, style);
}

std::string Box(double left, double right, double top, double height, const char* style,
                absl::string_view label) {
  if (right <= left) return "";
  return absl::StrFormat(R"(<rect x="%.1f" y="%.1f" width="%.1f" height="%.1f" class="%s"/>)", left,
                         top, right - left, height, style) +
         Text((left + right) / 2, top + height / 2 + 4, "middle", label);
}

std::string Figure(double height, const std::string& shapes, absl::string_view caption) {
  return absl::StrFormat(
      R"(<figure><svg viewBox="0 0 %.0f %.0f" role="img" aria-label="%s">%s</svg><figcaption>%s</figcaption></figure>)",
      kCanvasWidth, height, EscapeMarkup(caption), shapes, EscapeMarkup(caption));
}

std::string Bytes(Offset count) { return Number(count) + (count == 1 ? " byte" : " bytes"); }

std::string Columns(Offset first, Offset end) {
  return end - first == 1 ? "column " + Number(first)
                          : absl::StrCat("columns ", Number(first), " to ", Number(end - 1));
}

}  // namespace

std::string DrawRange(const Finding& finding) {
  if (!finding.access || !finding.allocation || finding.access->size == 0) return "";
  const Offset size = finding.allocation->size, begin = finding.access->offset,
               end = begin + finding.access->size;
  const bool freed = finding.allocation->freed || finding.kind == Kind::kUseAfterFree;
  const Axis x = {0, size, begin, end};
  std::string shapes =
      Text(kLeft - 12, 31, "right", "allocation") +
      Text(kLeft - 12, 75, "right", finding.operand.empty() ? "access" : finding.operand) +
      Text(kLeft - 52, 116, "right dim", "offset");
  for (const auto& [mark, at] : x.marks())
    shapes += Line(at, 10, 100, "tick") + Text(at, 116, "middle dim", Number(mark));
  shapes += Box(x[0], x[size], 10, 34, freed ? "freed" : "allocation",
                Bytes(size) + (freed ? ", freed" : ""));
  const auto add_part = [&](Offset from, Offset to, const char* style) {
    if (from < to) shapes += Box(x[from], x[to], 54, 34, style, Bytes(to - from));
    return std::max<Offset>(to - from, 0);
  };
  const Offset before = add_part(begin, std::min<Offset>(end, 0), "outside");
  const Offset inside =
      add_part(std::max<Offset>(begin, 0), std::min(end, size), freed ? "outside" : "inside");
  const Offset after = add_part(std::max(begin, size), end, "outside");
  std::string caption = absl::StrCat("Of ", Bytes(end - begin), " at offset ", Number(begin), ": ",
                                     Number(inside), freed ? " in freed memory" : " inside");
  if (before > 0) absl::StrAppend(&caption, ", ", Number(before), " before the start");
  if (after > 0) absl::StrAppend(&caption, ", ", Number(after), " past the end");
  return Figure(124, shapes, caption + ". Short stretches are drawn wider.");
}

std::string DrawMatrix(const Finding& finding) {
  if (!finding.matrix || !finding.access || !finding.allocation || finding.access->offset < 0)
    return "";
  const auto [rows, columns, leading_dimension, element_size] = *finding.matrix;
  if (rows == 0 || element_size == 0 || leading_dimension < rows) return "";
  const Offset elements =
      std::max<Offset>(Offset(finding.allocation->size) - finding.access->offset, 0) / element_size;
  const Offset whole = elements < rows ? 0 : (elements - rows) / leading_dimension + 1;
  if (whole >= columns) return "";
  const Offset rows_inside =
      std::max<Offset>(elements - whole * leading_dimension, 0);  // Of the first bad column.
  const Offset first_outside = whole + (rows_inside > 0 ? 1 : 0);

  constexpr double kTop = 10, kHeight = 110;
  const Axis x = {0, whole, first_outside, columns};
  const double split =
      kHeight *
      std::clamp(static_cast<double>(rows_inside) / static_cast<double>(rows), 0.25, 0.75);
  std::string shapes =
      Text(kLeft - 12, kTop + kHeight / 2 + 4, "right", Counted(rows, "row")) +
      Box(x[0], x[whole], kTop, kHeight, "inside", "") +
      Box(x[whole], x[first_outside], kTop, split, "inside", Number(rows_inside) + " inside") +
      Box(x[whole], x[first_outside], kTop + split, kHeight - split, "outside",
          Number(rows - rows_inside) + " outside") +
      Box(x[first_outside], x[columns], kTop, kHeight, "outside", "");
  for (auto from = x.marks().begin(), to = std::next(from); to != x.marks().end(); from = to++) {
    const auto ruled =
        static_cast<int>(std::min<Offset>({to->first - from->first, kMostColumnsRuled,
                                           static_cast<int>(to->second - from->second) / 8}));
    for (int i = 1; i < ruled; ++i)
      shapes += Line(from->second + (to->second - from->second) * i / ruled, kTop, kTop + kHeight,
                     "rule");
    shapes += Text((from->second + to->second) / 2, kTop + kHeight + 18, "middle",
                   Columns(from->first, to->first));
  }
  return Figure(
      kTop + kHeight + 26, shapes,
      absl::StrFormat("%s is %d x %d with leading dimension %d. Outside the allocation: %s%s.",
                      finding.operand.empty() ? "The matrix" : finding.operand, rows, columns,
                      leading_dimension, Columns(whole, columns),
                      rows_inside > 0 ? absl::StrCat(", from row ", Number(rows_inside),
                                                     " of column ", Number(whole))
                                      : ""));
}

}  // namespace cudaguard
