#include "report/known_findings.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/input.h"
#include "report/identity.h"
#include "report/json_records.h"

namespace cudaguard {

KnownFindings::KnownFindings(const Options& options) {
  if (!options.suppressions.pattern.empty()) rules_ = ReadRules(ExpandPath(options.suppressions));
  used_.resize(rules_.size(), false);
  if (!options.baseline.pattern.empty()) {
    const std::string path = ExpandPath(options.baseline);
    if (IsSameFile(path, ExpandPath(options.json))) {
      throw InputError(absl::StrCat(
          path, " is both the baseline and the json output, so new findings would become known"));
    }
    ReadBaseline(path);
  }
  // Nobody wrote the baseline's pad rules, so nobody can tidy them.
  used_.resize(rules_.size(), true);
  has_pad_rules_ =
      std::ranges::any_of(rules_, [](const Rule& rule) { return rule.pad.has_value(); });
}

void KnownFindings::ReadBaseline(const std::string& path) {
  std::set<std::string> pad_rules;
  const auto accept = [&](const FindingRecord& record) {
    const Finding& finding = record.finding;
    Baselined& known =
        baseline_[record.fingerprint.empty() ? FingerprintOf(finding) : record.fingerprint];
    known.sites.insert(record.site.empty() ? SiteOf(finding) : record.site);
    if (const Frame* frame = GuiltyFrame(finding); frame != nullptr && !frame->build_id.empty()) {
      known.offsets_by_build[frame->build_id].insert(frame->offset);
    }
    // An accepted call goes through, and must then not end the run on a guard.
    for (Rule& rule : RulesToPad(finding)) {
      if (pad_rules.insert(FormatRule(rule)).second) rules_.push_back(std::move(rule));
    }
  };
  size_t records = 0;
  const std::vector<std::string> notes = ReadRecords(path, [&](Record&& record) {
    ++records;
    if (const auto* finding = std::get_if<FindingRecord>(&record)) accept(*finding);
    if (const auto* report = std::get_if<MergedReport>(&record))
      std::ranges::for_each(report->findings, accept);
  });
  if (records == 0 && !notes.empty()) throw InputError(notes.front());
}

Acceptance KnownFindings::Judge(const FindingRecord& record) {
  bool suppressed = false;
  for (size_t i = 0; i < rules_.size(); ++i) {
    if (rules_[i].Suppresses(record.finding)) used_[i] = suppressed = true;
  }
  if (suppressed) return Acceptance::kSuppressed;
  const auto known = baseline_.find(record.fingerprint);
  return known != baseline_.end() && known->second.Accepts(record) ? Acceptance::kBaselined
                                                                   : Acceptance::kNew;
}

bool KnownFindings::Baselined::Accepts(const FindingRecord& record) {
  // In the very build that the baseline saw, nothing has shifted, so another place is another bug.
  if (const Frame* frame = GuiltyFrame(record.finding);
      frame != nullptr && !sites.contains(record.site)) {
    const auto build = offsets_by_build.find(frame->build_id);
    if (build != offsets_by_build.end() && !build->second.contains(frame->offset)) return false;
  }
  return ++accepted <= sites.size();
}

uint64_t KnownFindings::PaddingFor(const Stack& allocation_stack) {
  uint64_t bytes = 0;
  for (size_t i = 0; i < rules_.size(); ++i) {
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
