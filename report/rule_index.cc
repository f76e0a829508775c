#include "report/rule_index.h"

#include <algorithm>
#include <cstring>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "report/identity.h"

namespace cudaguard {
namespace {

// Calls `visit` with each run of four letters in `text`.
void ForEachFour(absl::string_view text, const auto& visit) {
  for (uint32_t letters = 0; text.size() >= sizeof letters; text.remove_prefix(1)) {
    std::memcpy(&letters, text.data(), sizeof letters);
    visit(letters);
  }
}

std::vector<uint32_t> RequiredLetters(const Rule& rule) {
  std::vector<uint32_t> required;
  for (const auto& [key, glob] : rule.conditions) {
    // These match a whole line of the text below, which makes a short value long enough to file.
    const bool is_whole = key == "line" || key == "offset" || key == "operand";
    const std::string pattern = is_whole ? absl::StrCat("\n", glob, "\n") : glob;
    for (const absl::string_view literal : absl::StrSplit(pattern, absl::ByAnyChar("*?")))
      ForEachFour(literal, [&](uint32_t letters) { required.push_back(letters); });
  }
  return required;
}

// All that a rule can ask about the frames, a line each.
std::string TextOf(const Stack& stack) {
  std::string text = "\n";
  for (const Frame& frame : stack) {
    const std::string stable = StableName(frame.function);
    if (stable != frame.function) absl::StrAppend(&text, stable, "\n");
    absl::StrAppend(&text, frame.function, "\n", frame.file, "\n", frame.module, "\n", frame.line,
                    frame.offset != 0 ? "\n0x" : "\n", absl::Hex(frame.offset), "\n");
  }
  return text;
}

}  // namespace

RuleIndex::RuleIndex(std::span<const Rule> rules) {
  absl::flat_hash_map<uint32_t, size_t> uses;
  for (const Rule& rule : rules) {
    for (const uint32_t letters : RequiredLetters(rule)) ++uses[letters];
  }
  for (size_t position = 0; position < rules.size(); ++position) {
    const std::vector<uint32_t> required = RequiredLetters(rules[position]);
    const auto rarest =
        std::ranges::min_element(required, {}, [&](uint32_t letters) { return uses[letters]; });
    (rarest == required.end() ? unfiled_ : rules_by_letters_[*rarest]).push_back(position);
  }
}

std::vector<size_t> RuleIndex::CandidatesFor(const Finding& finding) const {
  if (rules_by_letters_.empty()) return unfiled_;
  std::string text = absl::StrCat(NameOf(finding.kind), "\n", finding.api, "\n", finding.operand,
                                  TextOf(GuiltyStack(finding)));
  if (const auto& kernel = finding.kernel) {
    absl::StrAppend(&text, TextOf(kernel->device_stack),
                    TextOf({{kernel->name, kernel->file, kernel->line}}));
  }
  return CandidatesIn(text);
}

std::vector<size_t> RuleIndex::CandidatesFor(const Stack& stack) const {
  return CandidatesIn(TextOf(stack));
}

std::vector<size_t> RuleIndex::CandidatesIn(absl::string_view text) const {
  std::vector<size_t> candidates = unfiled_;
  ForEachFour(text, [&](uint32_t letters) {
    const auto filed = rules_by_letters_.find(letters);
    if (filed != rules_by_letters_.end())
      candidates.insert(candidates.end(), filed->second.begin(), filed->second.end());
  });
  std::ranges::sort(candidates);
  candidates.erase(std::unique(candidates.begin(), candidates.end()), candidates.end());
  return candidates;
}

}  // namespace cudaguard
