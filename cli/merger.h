// Folds the records of many processes into one report, with each bug once.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "report/known_findings.h"
#include "report/records.h"
#include "stacks/symbolizer.h"

namespace cudaguard {

// Memory grows with the number of distinct findings, not with the input.
class Merger {
 public:
  // With `symbolizer`, frames that have no source line get one where debug information is found.
  explicit Merger(Symbolizer* symbolizer = nullptr) : symbolizer_(symbolizer) {}

  // Returns whether it held a whole record. Throws InputError.
  bool AddFile(const std::string& path);

  // Errors come first, and otherwise findings keep their order.
  MergedReport Finish() &&;

 private:
  struct Occurrences {
    size_t finding = 0;
    uint64_t count = 0;
  };
  struct Process {
    Origin origin;
    std::optional<StartRecord> start;
    std::optional<SummaryRecord> summary;  // With only the sites that had no record before it.
    std::unordered_map<std::string, Occurrences> sites;  // By the id it recorded.
  };

  Process& ProcessOf(const Origin& origin, bool starts);
  void Add(StartRecord&& start);
  void Add(FindingRecord&& record);
  void Add(SummaryRecord&& summary);
  void Add(MergedReport&& report);
  size_t Fold(FindingRecord&& record);
  size_t FindOrAdd(FindingRecord&& record);
  void RestoreMissingFindings(Process& process);
  void AddTotals(const SummaryRecord& summary);

  Symbolizer* symbolizer_;
  MergedReport report_;
  std::vector<Process> processes_;
  std::unordered_map<std::string, size_t> process_by_id_;
  std::map<int, size_t> process_by_pid_;  // Within the current file, for records without an id.
  std::unordered_map<std::string, size_t> finding_by_site_;
  std::map<std::pair<std::string, std::string>, size_t> reason_by_id_and_text_;
  bool has_totals_ = false;
};

// Takes out the findings that `known` accepts.
void RemoveKnown(KnownFindings& known, MergedReport& report);

}  // namespace cudaguard
