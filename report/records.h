// The records of a JSON report. docs/reports.md describes their fields.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/coverage.h"
#include "report/finding.h"

namespace cudaguard {

inline constexpr int kSchemaVersion = 1;

// The process that wrote a record.
struct Origin {
  int pid = 0;
  std::string process;  // Unique, which a pid is not across machines, containers and exec.
  std::string host;
  std::optional<int> rank;
};

struct StartRecord {
  Origin origin;
  std::vector<std::string> command;  // Only the program, without its arguments.
  std::string cudaguard_version;
  std::string driver_version;
  std::string device;
};

struct FindingRecord {
  Origin origin;
  Finding finding;
  std::string site;
  std::string fingerprint;
  uint64_t count = 1;    // So far; the process's summary has the final count.
  uint64_t overrun = 0;  // The most bytes outside the allocation, so far too; 0 if unknown.
  std::vector<Origin> processes;  // In a merged report, all that had it.
};

struct SiteCount {
  std::string site;
  Kind kind = Kind::kDeviceFault;
  Severity severity = Severity::kError;
  std::string location;
  uint64_t count = 0;
  uint64_t overrun = 0;
};

struct SummaryRecord {
  Origin origin;
  uint64_t errors = 0;  // These four count sites.
  uint64_t warnings = 0;
  uint64_t suppressed = 0;
  uint64_t baselined = 0;
  std::vector<SiteCount> sites;
  CoverageCounts coverage;
  std::vector<std::string> unused_suppressions;
};

// The records of many processes, with each site once.
struct MergedReport {
  std::vector<FindingRecord> findings;
  SummaryRecord summary;
  uint64_t processes = 0;
  std::vector<StartRecord> unfinished;  // Processes that wrote no summary.
  std::vector<std::string> notes;       // What was amiss in the input.
};

using Record = std::variant<StartRecord, FindingRecord, SummaryRecord, MergedReport>;

}  // namespace cudaguard
