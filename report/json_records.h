// Records to and from JSON.
#pragma once

#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "report/records.h"

namespace cudaguard {

// One line, with its newline. Bytes that are not UTF-8 become U+FFFD.
std::string ToJsonLine(const StartRecord& record);
std::string ToJsonLine(const FindingRecord& record);
std::string ToJsonLine(const SummaryRecord& record);
std::string ToJsonLine(const MergedReport& report);

// With a line for each finding, so that a baseline under version control has readable diffs.
std::string ToJsonDocument(const MergedReport& report);

// Passes on each record in a file of JSON Lines, or the one in a merged report. Verdicts are
// skipped. Returns a note for each record that was cut off. Throws InputError.
std::vector<std::string> ReadRecords(const std::string& path,
                                     absl::FunctionRef<void(Record&&)> take);

}  // namespace cudaguard
