#include "report/known_findings.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "base/input.h"

namespace cudaguard {
namespace {

std::vector<Rule> WrittenRules(const Options& options) {
  if (options.suppressions.pattern.empty()) return {};
  return ReadRules(ExpandPath(options.suppressions));
}

std::vector<FindingRecord> BaselinedFindings(const Options& options) {
  if (options.baseline.pattern.empty()) return {};
  const std::string path = ExpandPath(options.baseline);
  if (IsSameFile(path, ExpandPath(options.json))) {
    throw InputError(absl::StrCat(
        path, " is both the baseline and the json output, so new findings would become known"));
  }
  return ReadBaseline(path);
}

// An accepted access goes through, and must then not end the run on a guard.
std::vector<Rule> WithPadRules(std::vector<Rule> rules,
                               const std::vector<FindingRecord>& accepted) {
  absl::flat_hash_set<std::string> added;
  for (const FindingRecord& record : accepted) {
    for (Rule& rule : RulesToPad(record.finding, record.overrun)) {
      if (added.insert(FormatRule(rule)).second) rules.push_back(std::move(rule));
    }
  }
  return rules;
}

}  // namespace

KnownFindings::KnownFindings(const Options& options)
    : KnownFindings(WrittenRules(options), BaselinedFindings(options)) {}

KnownFindings::KnownFindings(const std::vector<Rule>& written,
                             const std::vector<FindingRecord>& baselined)
    : rules_(WithPadRules(written, baselined)),
      has_pad_rules_(
          std::ranges::any_of(rules_, [](const Rule& rule) { return rule.pad.has_value(); })),
      used_(written.size(), false),
      baseline_(baselined) {
  // Nobody wrote the baseline's pad rules, so nobody can tidy them.
  used_.resize(rules_.size(), true);
}

Ruling KnownFindings::Judge(const FindingRecord& record) {
  bool suppressed = false;
  for (const size_t i : index_.CandidatesFor(record.finding)) {
    if (suppressed && used_[i]) continue;
    if (rules_[i].Suppresses(record.finding)) used_[i] = suppressed = true;
  }
  if (suppressed) return {Acceptance::kSuppressed};
  const std::optional<uint64_t> limit = baseline_.Claim(record);
  const bool known = limit && FurthestOverrun(record) <= *limit;
  return {known ? Acceptance::kBaselined : Acceptance::kNew, limit};
}

bool KnownFindings::MayAcceptInKernel(const std::string& name) const {
  return baseline_.HasFindingInKernel(name) || std::ranges::any_of(rules_, [&](const Rule& rule) {
           return rule.MaySuppressInKernel(name);
         });
}

uint64_t KnownFindings::PaddingFor(const Stack& allocation_stack) {
  uint64_t bytes = 0;
  for (const size_t i : index_.CandidatesFor(allocation_stack)) {
    if (!rules_[i].Pads(allocation_stack)) continue;
    used_[i] = true;
    bytes = std::max(bytes, *rules_[i].pad);
  }
  return bytes;
}

std::vector<Rule> KnownFindings::UnusedRules() const {
  std::vector<Rule> unused;
  for (size_t i = 0; i < rules_.size(); ++i) {
    if (!used_[i]) unused.push_back(rules_[i]);
  }
  return unused;
}

}  // namespace cudaguard
