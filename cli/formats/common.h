// What several formats share.
#pragma once

#include <optional>
#include <string>

#include "absl/strings/string_view.h"
#include "report/records.h"

namespace cudaguard {

// `text` as the content or attribute value of an XML or HTML element.
std::string EscapeMarkup(absl::string_view text);

// The access in the kernel, if its line is known.
std::optional<Frame> DeviceFrame(const Finding& finding);

// The one source line to mark: the kernel's, unless only the host's lies in the current folder.
std::optional<Frame> FrameToAnnotate(const Finding& finding);

// Such as "process 4127 (rank 3 on node7)".
std::string DescribeProcess(const Origin& origin);
std::string DescribeUnfinished(const StartRecord& start);

// Such as "3 times in 2 processes: ranks 0, 1".
std::string DescribeOccurrences(const FindingRecord& record);

// The input's faults and the unfinished processes, and last the summary.
std::string RenderClosing(const MergedReport& report, bool color);

}  // namespace cudaguard
