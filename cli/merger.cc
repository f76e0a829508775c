#include "cli/merger.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "absl/strings/str_cat.h"
#include "report/identity.h"
#include "report/json_records.h"
#include "report/text.h"
#include "stacks/stack_folding.h"

namespace cudaguard {
namespace {

void MoveAppend(auto&& from, auto& to) { std::ranges::move(from, std::back_inserter(to)); }

void AddSourceLines(Symbolizer& symbolizer, Stack& stack) {
  Stack named;
  for (const Frame& frame : stack) {
    // Without a build id, the file on this machine may be another build.
    if (frame.line == 0 && !frame.build_id.empty()) {
      std::ranges::copy(symbolizer.Resolve(frame), std::back_inserter(named));
    } else {
      named.push_back(frame);
    }
  }
  const bool learnt = !std::ranges::equal(named, stack, {}, &Frame::function, &Frame::function);
  stack = learnt ? FoldStack(std::move(named)).stack : std::move(named);
}

void AddSourceLines(Symbolizer& symbolizer, Finding& finding) {
  const auto add_to_allocation = [&](AllocationInfo& allocation) {
    AddSourceLines(symbolizer, allocation.stack);
    AddSourceLines(symbolizer, allocation.free_stack);
  };
  AddSourceLines(symbolizer, finding.stack);
  if (finding.allocation) add_to_allocation(*finding.allocation);
  std::ranges::for_each(finding.arguments, add_to_allocation);
  for (RelatedStack& related : finding.related_stacks) AddSourceLines(symbolizer, related.stack);
  for (LaunchInfo& launch : finding.launches) AddSourceLines(symbolizer, launch.stack);
}

void CountSites(MergedReport& report) {
  SummaryRecord& summary = report.summary;
  summary.errors = summary.warnings = 0;
  summary.sites.clear();
  for (const FindingRecord& record : report.findings) {
    const Finding& finding = record.finding;
    ++(finding.severity == Severity::kError ? summary.errors : summary.warnings);
    summary.sites.push_back({record.site, finding.kind, finding.severity, DescribeSite(finding),
                             record.count, record.overrun});
  }
}

}  // namespace

bool Merger::AddFile(const std::string& path) {
  process_by_pid_.clear();
  bool has_records = false;
  const auto add = [&](Record&& record) {
    has_records = true;
    std::visit([this](auto& typed) { Add(std::move(typed)); }, record);
  };
  MoveAppend(ReadRecords(path, add), report_.notes);
  return has_records;
}

Merger::Process& Merger::ProcessOf(const Origin& origin, bool starts) {
  size_t index = processes_.size();
  if (!origin.process.empty()) {
    index = process_by_id_.try_emplace(origin.process, index).first->second;
  } else if (starts) {
    // Records with no pid are the latest process's.
    process_by_pid_[origin.pid] = process_by_pid_[0] = index;
  } else {
    index = process_by_pid_.try_emplace(origin.pid, index).first->second;
  }
  if (index == processes_.size()) processes_.push_back({.origin = origin});
  return processes_[index];
}

void Merger::Add(StartRecord&& start) {
  if (start.command.size() > 1) start.command.resize(1);  // Arguments may hold secrets.
  Process& process = ProcessOf(start.origin, true);
  process.start = std::move(start);
}

void Merger::Add(FindingRecord&& record) {
  if (record.site.empty()) record.site = SiteOf(record.finding);
  Occurrences& seen = ProcessOf(record.origin, false).sites[record.site];
  // A process with an id writes a site once, so a repeat is the same file read twice.
  seen.count = record.count + (record.origin.process.empty() ? seen.count : 0);
  seen.finding = Fold(std::move(record));
}

void Merger::Add(SummaryRecord&& summary) {
  Process& process = ProcessOf(summary.origin, false);
  for (SiteCount& site : std::exchange(summary.sites, {})) {
    if (const auto seen = process.sites.find(site.site); seen != process.sites.end()) {
      seen->second.count = site.count;
      uint64_t& overrun = report_.findings[seen->second.finding].overrun;
      overrun = std::max(overrun, site.overrun);
    } else {
      summary.sites.push_back(std::move(site));
    }
  }
  process.summary = std::move(summary);
}

void Merger::Add(MergedReport&& report) {
  for (FindingRecord& record : report.findings) {
    if (record.site.empty()) record.site = SiteOf(record.finding);
    const uint64_t count = record.count;
    std::vector<Origin> processes = std::exchange(record.processes, {});
    FindingRecord& folded = report_.findings[Fold(std::move(record))];
    folded.count += count;
    MoveAppend(processes, folded.processes);
  }
  if (report.processes > 0) AddTotals(report.summary);
  report_.processes += report.processes;
  MoveAppend(report.unfinished, report_.unfinished);
  MoveAppend(report.notes, report_.notes);
}

size_t Merger::Fold(FindingRecord&& record) {
  const uint64_t overrun = record.overrun;
  const size_t index = FindOrAdd(std::move(record));
  report_.findings[index].overrun = std::max(report_.findings[index].overrun, overrun);
  return index;
}

size_t Merger::FindOrAdd(FindingRecord&& record) {
  if (const auto seen = finding_by_site_.find(record.site); seen != finding_by_site_.end())
    return seen->second;
  // The fingerprint stays as the run saw it, since that is what the next run will compute.
  if (record.fingerprint.empty()) record.fingerprint = FingerprintOf(record.finding);
  if (symbolizer_ != nullptr) AddSourceLines(*symbolizer_, record.finding);
  const std::string recorded_site = std::exchange(record.site, SiteOf(record.finding));
  const size_t index =
      finding_by_site_.try_emplace(record.site, report_.findings.size()).first->second;
  finding_by_site_[recorded_site] = index;
  if (index == report_.findings.size()) {
    record.count = 0;
    record.origin = {};
    report_.findings.push_back(std::move(record));
  }
  return index;
}

// A disk that was full for a while can lose a finding and still take the summary.
void Merger::RestoreMissingFindings(Process& process) {
  for (const SiteCount& site : process.summary->sites) {
    const auto [known, is_new] = finding_by_site_.try_emplace(site.site, report_.findings.size());
    process.sites[site.site] = {known->second, site.count};
    if (!is_new) continue;
    const Finding finding{.kind = site.kind,
                          .severity = site.severity,
                          .blame = Blame::kUnknown,
                          .message = "only a summary tells of this finding, in " + site.location};
    report_.findings.push_back(
        {.finding = finding, .site = site.site, .fingerprint = FingerprintOf(finding), .count = 0});
  }
}

void Merger::AddTotals(const SummaryRecord& summary) {
  SummaryRecord& total = report_.summary;
  total.suppressed += summary.suppressed;
  total.baselined += summary.baselined;
  total.coverage.launches_exact += summary.coverage.launches_exact;
  total.coverage.launches_partial += summary.coverage.launches_partial;
  total.coverage.launches_sampled += summary.coverage.launches_sampled;
  total.coverage.cublas_calls_checked += summary.coverage.cublas_calls_checked;
  total.coverage.launches_guarded += summary.coverage.launches_guarded;
  total.coverage.launches_unchecked += summary.coverage.launches_unchecked;
  std::vector<CoverageReason>& reasons = total.coverage.reasons;
  for (const CoverageReason& reason : summary.coverage.reasons) {
    const auto [entry, is_new] =
        reason_by_id_and_text_.try_emplace({reason.id, reason.text}, reasons.size());
    if (is_new) {
      reasons.push_back(reason);
    } else {
      reasons[entry->second].count += reason.count;
    }
  }
  // A rule is unused only if no process used it.
  if (!std::exchange(has_totals_, true)) total.unused_suppressions = summary.unused_suppressions;
  const std::set<std::string> unused(summary.unused_suppressions.begin(),
                                     summary.unused_suppressions.end());
  std::erase_if(total.unused_suppressions,
                [&](const std::string& rule) { return !unused.contains(rule); });
}

MergedReport Merger::Finish() && {
  report_.processes += processes_.size();
  for (Process& process : processes_) {
    if (process.summary) RestoreMissingFindings(process);
    std::set<size_t> findings;
    for (const auto& [site, seen] : process.sites) {
      report_.findings[seen.finding].count += seen.count;
      if (findings.insert(seen.finding).second)
        report_.findings[seen.finding].processes.push_back(process.origin);
    }
    if (process.summary) {
      AddTotals(*process.summary);
    } else if (process.start) {
      report_.unfinished.push_back(std::move(*process.start));
    }
  }
  std::stable_partition(
      report_.findings.begin(), report_.findings.end(),
      [](const FindingRecord& record) { return record.finding.severity == Severity::kError; });
  CountSites(report_);
  return std::move(report_);
}

void RemoveKnown(KnownFindings& known, MergedReport& report) {
  std::erase_if(report.findings, [&](const FindingRecord& record) {
    const Acceptance acceptance = known.Judge(record).acceptance;
    report.summary.suppressed += acceptance == Acceptance::kSuppressed ? 1 : 0;
    report.summary.baselined += acceptance == Acceptance::kBaselined ? 1 : 0;
    return acceptance != Acceptance::kNew;
  });
  CountSites(report);
}

}  // namespace cudaguard
