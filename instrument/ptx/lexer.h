// Splits PTX into words, strings and single marks, dropping comments. Throws Unsupported.
#pragma once

#include <cstdint>
#include <optional>

#include "absl/strings/string_view.h"

namespace cudaguard::instrument {

class Lexer {
 public:
  explicit Lexer(absl::string_view text) : text_(text) { Next(); }

  // Empty at the end. A word takes in its dots, so "ld.shared::cta.u32" and "%tid.x" are one each.
  absl::string_view peek() const { return token_; }
  absl::string_view Next();
  bool Accept(absl::string_view token);
  void Expect(absl::string_view token);
  // Takes just ".a" from ".a.b", since directives need no space between them.
  absl::string_view NextDirective();
  absl::string_view NextName();

  bool AtDirective() const { return !token_.empty() && token_[0] == '.'; }
  bool AtName() const;
  bool AtInteger() const;
  bool AtFloat() const;
  // Evaluates a constant expression.
  int64_t NextInteger() { return Expression(0, 0); }

  // The N of <N>, if that follows.
  std::optional<int64_t> AcceptCount();
  // The text from the start of the token `first` to the end of the last one taken.
  absl::string_view Since(absl::string_view first) const;
  // Goes on after the next `mark`, without looking at what lies before it.
  void SkipPast(char mark);

  [[noreturn]] void Fail(absl::string_view what) const;

 private:
  void SkipBlanks();
  size_t WordEnd() const;
  int64_t Expression(int least_precedence, int depth);
  int64_t Term(int depth);

  absl::string_view text_;
  absl::string_view token_;
  size_t position_ = 0;  // Just after `token_`.
  size_t taken_ = 0;     // Just after the token before it.
};

}  // namespace cudaguard::instrument
