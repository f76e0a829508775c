// The report for people. Control characters in names and paths are shown as escapes, so that they
// can neither drive a terminal nor forge a line.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "base/options.h"
#include "report/records.h"

namespace cudaguard {

// Whether `setting` asks for colour, given where the text goes and the NO_COLOR convention.
bool WantsColor(Color setting, bool to_terminal);

std::string RenderFinding(const Finding& finding, bool color, Stacks stacks = Stacks::kShort);

enum class SiteList : uint8_t { kRepeated, kAll };

// One line, after a line for each coverage gap, unused suppression and listed site. `scope`, such
// as " in 3 processes", follows the counts.
std::string RenderSummary(const SummaryRecord& summary, SiteList list, absl::string_view scope,
                          bool color);

// "cudaguard: LABEL: TEXT" and a newline.
std::string RenderNote(absl::string_view label, absl::string_view text);

// Such as "src/project.cc:58", or "app+0x1a2b" without debug information.
std::string PlaceOf(const Frame& frame);

// Such as "ProjectBlock at src/project.cc:58"; empty if nothing is known.
std::string LocationOf(const Finding& finding);

// The same, and where one launch can have several findings, what tells this one from the others.
std::string DescribeSite(const Finding& finding);

// The finding's details, with rows for its kernel, thread and blame.
std::vector<Detail> RowsOf(const Finding& finding);

std::string DescribeAllocation(const AllocationInfo& allocation);
std::string DescribeCounts(const SummaryRecord& summary);
std::string DescribeLaunchCounts(const CoverageCounts& coverage);
std::string DescribeReason(const CoverageReason& reason);

// The gaps that could hide a bug. One with many cases, such as a kernel each, takes one line.
std::vector<std::string> DescribeGaps(const CoverageCounts& coverage);

// Such as "scale<<<(4, 1, 1), (256, 1, 1)>>> by cudaLaunchKernel on stream 0x1".
std::string DescribeLaunch(const LaunchInfo& launch);

// `path` relative to the current folder if it lies below it.
absl::string_view ShortPath(absl::string_view path);

std::string Printable(absl::string_view text);

// The same, but line breaks stay, each followed by `indent` spaces.
std::string PrintableLines(absl::string_view text, size_t indent = 0);

// Such as "1 error" or "2 errors".
std::string Counted(uint64_t count, absl::string_view noun);

// A finding's row about the shape of a launch.
Detail LaunchDetail(const LaunchShape& shape);

}  // namespace cudaguard
