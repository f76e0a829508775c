#include "report/user_frame.h"

#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "report/identity.h"

namespace cudaguard {
namespace {

bool IsGenerated(absl::string_view file) {
  // Inductor names its files after a hash, in whatever folder the user chose.
  constexpr size_t kHashedNameLetters = 52;
  const absl::string_view stem = absl::StripSuffix(BaseName(file), ".py");
  return absl::StartsWith(file, "<") || absl::StrContains(file, "/torch_extensions/") ||
         absl::StrContains(file, "/torchinductor_") ||
         (stem.size() == kHashedNameLetters && std::ranges::all_of(stem, absl::ascii_isalnum));
}

}  // namespace

std::vector<bool> MarkUsersFrames(const Stack& stack) {
  const bool has_python = std::ranges::any_of(stack, IsPythonFrame);
  std::vector<bool> marks;
  marks.reserve(stack.size());
  for (const Frame& frame : stack) {
    // Beside Python's lines, an offset in some module is of no help.
    marks.push_back(!IsInstalled(frame) && !IsGenerated(frame.file) &&
                    frame.function != kHandOverFrame && (frame.line != 0 || !has_python));
  }
  return marks;
}

const Frame* UserFrame(const Stack& stack) {
  const std::vector<bool> marks = MarkUsersFrames(stack);
  const size_t index = std::find(marks.begin(), marks.end(), true) - marks.begin();
  return index < stack.size() ? &stack[index] : ProgramFrame(stack);
}

const Frame* UserFrame(const Finding& finding) { return UserFrame(GuiltyStack(finding)); }

std::string OperatorOf(const Stack& stack) {
  std::string outermost;
  for (const Frame& frame : stack) {
    if (frame.function == kHandOverFrame || (IsPythonFrame(frame) && !outermost.empty())) break;
    absl::string_view name = frame.function;
    if (absl::ConsumePrefix(&name, "torch::autograd::generated::") &&
        absl::StrContains(name, "::apply("))
      return std::string(name.substr(0, name.find("::")));
    if (absl::ConsumePrefix(&name, "at::_ops::")) {
      name = name.substr(0, name.find("::"));
      // What follows an underscore with a capital names the overload.
      for (const char* overload : {"_Tensor", "_Scalar"})
        name = name.substr(0, name.find(overload));
      outermost = absl::StrCat("aten::", name);
    }
  }
  return outermost;
}

std::string Abridged(absl::string_view name) {
  constexpr size_t kLongestKept = 64;
  std::string text;
  std::vector<size_t> open;
  for (const char letter : name) {
    const bool closes = !open.empty() && letter == (text[open.back()] == '<' ? '>' : ')');
    if (closes && text.size() - open.back() > kLongestKept)
      text.replace(open.back() + 1, text.npos, "...");
    if (closes) open.pop_back();
    if (letter == '<' || letter == '(') open.push_back(text.size());
    text += letter;
  }
  return text;
}

}  // namespace cudaguard
