#include "report/text.h"

#include "base/options.h"
#include "cli/formats/common.h"
#include "cli/formats/formats.h"

namespace cudaguard {

std::string RenderText(const MergedReport& report, bool color) {
  std::string text;
  for (const FindingRecord& record : report.findings) {
    text += RenderFinding(record.finding, color, GetOptions().stacks);
    if (report.processes > 1) text += RenderNote("seen", DescribeOccurrences(record));
    text += '\n';
  }
  return text + RenderClosing(report, color);
}

}  // namespace cudaguard
