#include "instrument/ptx/lexer.h"

#include <algorithm>
#include <charconv>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "instrument/ptx/ptx.h"

namespace cudaguard::instrument {
namespace {

constexpr int kMaxExpressionDepth = 64;

bool InWord(char c) {
  return absl::ascii_isalnum(c) || c == '_' || c == '$' || c == '%' || c == '.';
}

// Whether it is a decimal number up to the letter of its exponent.
bool EndsInExponent(absl::string_view word) {
  return word.size() > 1 && absl::ascii_isdigit(word[0]) &&
         absl::ascii_tolower(word.back()) == 'e' &&
         word.find_first_not_of("0123456789.") == word.size() - 1;
}

// 0 for what is no binary operator.
int Precedence(absl::string_view token) {
  static constexpr std::pair<absl::string_view, int> kOperators[] = {
      {"*", 10}, {"/", 10}, {"%", 10}, {"+", 9},  {"-", 9},  {"<<", 8},
      {">>", 8}, {"<", 7},  {">", 7},  {"<=", 7}, {">=", 7}, {"==", 6},
      {"!=", 6}, {"&", 5},  {"^", 4},  {"|", 3},  {"&&", 2}, {"||", 1}};
  if (token.size() > 2 || token == "," || token == ";" || token == "]") return 0;
  const auto* found =
      std::ranges::find(kOperators, token, &std::pair<absl::string_view, int>::first);
  return found != std::end(kOperators) ? found->second : 0;
}

bool DependsOnSign(absl::string_view operation) {
  return operation != "<<" && absl::StrContains("/%<>", operation[0]);
}

uint64_t Apply(absl::string_view operation, uint64_t left, uint64_t right) {
  if (operation == "*") return left * right;
  if (operation == "/") return left / right;
  if (operation == "%") return left % right;
  if (operation == "+") return left + right;
  if (operation == "-") return left - right;
  if (operation == "<<") return left << (right & 63);
  if (operation == ">>") return left >> (right & 63);
  if (operation == "&") return left & right;
  if (operation == "^") return left ^ right;
  if (operation == "|") return left | right;
  if (operation == "&&") return left != 0 && right != 0;
  if (operation == "||") return left != 0 || right != 0;
  if (operation == "!=") return left != right;
  return left == right ? operation.back() == '=' : operation[0] == (left < right ? '<' : '>');
}

}  // namespace

void Lexer::SkipBlanks() {
  while (position_ < text_.size()) {
    const absl::string_view rest = text_.substr(position_);
    if (absl::ascii_isspace(rest[0])) {
      ++position_;
    } else if (absl::StartsWith(rest, "//")) {
      position_ += std::min(rest.find('\n'), rest.size());
    } else if (absl::StartsWith(rest, "/*")) {
      const size_t end = rest.find("*/", 2);
      if (end == rest.npos) Fail("an unfinished comment");
      position_ += end + 2;
    } else {
      return;
    }
  }
}

size_t Lexer::WordEnd() const {
  size_t end = position_;
  while (end < text_.size()) {
    const bool is_sign = text_[end] == '+' || text_[end] == '-';
    if (InWord(text_[end]) ||
        (is_sign && EndsInExponent(text_.substr(position_, end - position_)))) {
      ++end;
    } else if (text_[end] == ':' && text_.substr(end, 2) == "::") {
      end += 2;
    } else if (text_[end] == ':' && absl::EndsWith(text_.substr(0, end), "sp::2")) {
      ++end;  // Of sp::2:4.
    } else {
      break;
    }
  }
  return end;
}

absl::string_view Lexer::Next() {
  const absl::string_view taken = token_;
  if (taken.empty() && position_ != 0) Fail("an unexpected end");
  taken_ = position_;
  SkipBlanks();
  const absl::string_view rest = text_.substr(position_);
  size_t length = WordEnd() - position_;
  if (absl::StartsWith(rest, "\"")) {
    for (length = 1; length < rest.size() && rest[length] != '"';) {
      length += rest[length] == '\\' ? 2 : 1;
    }
    if (++length > rest.size()) Fail("an unfinished string");
  } else if (length == 0) {
    length =
        rest.size() > 1 && absl::StrContains("<>=&|", rest[1]) && Precedence(rest.substr(0, 2)) != 0
            ? 2
            : 1;
  }
  token_ = rest.substr(0, length);
  position_ += token_.size();
  return taken;
}

bool Lexer::Accept(absl::string_view token) {
  if (token_ != token) return false;
  Next();
  return true;
}

void Lexer::Expect(absl::string_view token) {
  if (!Accept(token)) Fail(absl::StrCat("no '", token, "'"));
}

absl::string_view Lexer::NextDirective() {
  const size_t second = token_.find('.', 1);
  if (second != token_.npos) {
    position_ -= token_.size() - second;
    token_ = token_.substr(0, second);
  }
  return Next();
}

absl::string_view Lexer::NextName() {
  if (!AtName()) Fail("no name");
  return Next();
}

bool Lexer::AtName() const {
  return !token_.empty() && InWord(token_[0]) && token_ != "WARP_SZ" && !AtDirective() &&
         !absl::ascii_isdigit(token_[0]);
}

bool Lexer::AtFloat() const {
  return !token_.empty() && absl::ascii_isdigit(token_[0]) &&
         (absl::StartsWithIgnoreCase(token_, "0f") || absl::StartsWithIgnoreCase(token_, "0d") ||
          absl::StrContains(token_, '.') ||
          EndsInExponent(token_.substr(0, token_.find_first_of("eE") + 1)));
}

bool Lexer::AtInteger() const {
  return !token_.empty() && absl::ascii_isdigit(token_[0]) && !AtFloat();
}

int64_t Lexer::Term(int depth) {
  if (depth > kMaxExpressionDepth) Fail("an expression nested too deeply");
  if (Accept("-")) return static_cast<int64_t>(-static_cast<uint64_t>(Term(depth + 1)));
  if (Accept("+")) return Term(depth + 1);
  if (Accept("~")) return ~Term(depth + 1);
  if (Accept("!")) return Term(depth + 1) == 0 ? 1 : 0;
  if (Accept("WARP_SZ")) return 32;
  if (Accept("(")) {
    if (Accept(".s64") || Accept(".u64")) {
      Expect(")");
      return Term(depth + 1);
    }
    const int64_t value = Expression(0, depth + 1);
    Expect(")");
    return value;
  }
  absl::string_view digits = absl::StripSuffix(token_, "U");
  int base = absl::StartsWith(digits, "0") ? 8 : 10;
  if (absl::StartsWithIgnoreCase(digits, "0x")) base = 16;
  if (absl::StartsWithIgnoreCase(digits, "0b")) base = 2;
  if (base == 16 || base == 2) digits.remove_prefix(2);
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value, base);
  if (error != std::errc() || end != digits.end()) Fail("no integer");
  Next();
  return static_cast<int64_t>(value);
}

int64_t Lexer::Expression(int least_precedence, int depth) {
  uint64_t left = Term(depth);
  while (Precedence(token_) > least_precedence) {
    const absl::string_view operation = Next();
    const uint64_t right = Expression(Precedence(operation), depth + 1);
    // We do not track which numbers are signed.
    if (DependsOnSign(operation) && (left | right) >> 63) Fail("a negative operand");
    if ((operation == "/" || operation == "%") && right == 0) Fail("a division by zero");
    left = Apply(operation, left, right);
  }
  if (least_precedence != 0 || !Accept("?")) return static_cast<int64_t>(left);
  const int64_t if_true = Expression(0, depth + 1);
  Expect(":");
  const int64_t if_false = Expression(0, depth + 1);
  return left != 0 ? if_true : if_false;
}

std::optional<int64_t> Lexer::AcceptCount() {
  if (!Accept("<")) return std::nullopt;
  const int64_t count = Expression(Precedence(">"), 0);
  Expect(">");
  return count;
}

absl::string_view Lexer::Since(absl::string_view first) const {
  const size_t begin = first.data() - text_.data();
  return text_.substr(begin, std::max(taken_, begin) - begin);
}

void Lexer::SkipPast(char mark) {
  const size_t at = text_.find(mark, position_ - token_.size());
  if (at == text_.npos) Fail("an unexpected end");
  position_ = at + 1;
  Next();
}

void Lexer::Fail(absl::string_view what) const {
  const auto line = std::count(text_.begin(), text_.begin() + position_, '\n') + 1;
  throw Unsupported(absl::StrCat("its PTX could not be parsed: ", what, " in line ", line));
}

}  // namespace cudaguard::instrument
