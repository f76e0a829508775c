#include "report/text.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <span>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "report/identity.h"
#include "report/output.h"
#include "report/user_frame.h"

namespace cudaguard {
namespace {

constexpr size_t kLabelWidth = 10;
constexpr size_t kWidestAlignedFunction = 48;
constexpr size_t kMostSitesListed = 20;
constexpr size_t kMostCasesOfAGap = 3;

constexpr char kRed[] = "1;31", kYellow[] = "1;33", kGreen[] = "1;32", kBold[] = "1",
               kCyan[] = "36", kDim[] = "2";

std::string Paint(bool color, const char* style, absl::string_view text) {
  return color ? absl::StrCat("\x1b[", style, "m", Printable(text), "\x1b[0m") : Printable(text);
}

std::string Triple(const Dim3& dim) { return absl::StrCat("(", absl::StrJoin(dim, ", "), ")"); }

class FindingText {
 public:
  FindingText(const Finding& finding, bool color, Stacks stacks)
      : finding_(finding), color_(color), folds_(stacks == Stacks::kShort) {}

  std::string Render() && {
    const std::string tag =
        absl::StrCat(NameOf(finding_.severity), "[", NameOf(finding_.kind), "]");
    Line("cudaguard: ", Paint(color_, finding_.severity == Severity::kError ? kRed : kYellow, tag),
         ": ", Paint(color_, kBold, Name(finding_.message)), Headline());
    for (const Detail& row : RowsOf(finding_))
      AddRow(row.label, row.label == "kernel" ? Name(row.text) : row.text);
    if (finding_.kernel) AddStack("in device code at", finding_.kernel->device_stack);
    AddStack(absl::StrCat(finding_.kernel ? "launched" : "called",
                          finding_.thread != 0 ? absl::StrCat(" by thread ", finding_.thread) : "",
                          " at"),
             finding_.stack);
    if (finding_.other) AddOtherSide(*finding_.other);
    if (finding_.allocation) AddAllocation(*finding_.allocation);
    for (const RelatedStack& related : finding_.related_stacks)
      AddStack(related.label, related.stack);
    for (const AllocationInfo& argument : finding_.arguments) AddAllocation(argument);
    AddLaunches();
    for (const std::string& hint : finding_.hints)
      Line(Paint(color_, kCyan, "hint:"), " ", PrintableLines(hint, 6));
    const std::string location = LocationOf(finding_);
    Line("cudaguard: summary: ", NameOf(finding_.kind), location.empty() ? "" : " in ",
         Printable(Name(location)));
    return std::move(text_);
  }

 private:
  void Line(const auto&... parts) { absl::StrAppend(&text_, parts..., "\n"); }

  void AddRow(absl::string_view label, absl::string_view text) {
    Line(absl::StrFormat("  %-*s ", kLabelWidth, Printable(label)),
         PrintableLines(text, kLabelWidth + 3));
  }

  std::string Name(absl::string_view name) const {
    return folds_ ? Abridged(name) : std::string(name);
  }

  // Where the stack does not start with the user's line, the first line of the report names it.
  std::string Headline() const {
    const Frame* own = UserFrame(finding_.stack);
    const bool is_hidden = own != nullptr && own != finding_.stack.data() && own->line != 0;
    return is_hidden ? absl::StrCat(", from ", Paint(color_, kCyan, PlaceOf(*own))) : "";
  }

  // Such as "torch, triton": the packages or modules that those frames are in.
  static std::string OwnersOf(std::span<const Frame> frames) {
    constexpr absl::string_view kPackages = "-packages/";
    constexpr size_t kMostNamed = 3;
    std::vector<absl::string_view> owners;
    for (const Frame& frame : frames) {
      const absl::string_view path =
          absl::StrContains(frame.module, kPackages) || frame.file.empty() ? frame.module
                                                                           : frame.file;
      const size_t at = path.rfind(kPackages);
      const absl::string_view rest =
          at == path.npos ? BaseName(path) : path.substr(at + kPackages.size());
      const absl::string_view owner = rest.substr(0, rest.find('/'));
      if (!owner.empty() && std::ranges::count(owners, owner) == 0) owners.push_back(owner);
    }
    if (owners.size() > kMostNamed) {
      owners.resize(kMostNamed);
      owners.emplace_back("others");
    }
    return absl::StrJoin(owners, ", ");
  }

  void AddStack(absl::string_view heading, const Stack& stack) {
    if (stack.empty()) return;
    Line(Printable(Name(heading)), ":");
    const Frame* own = UserFrame(stack);
    std::vector<bool> is_shown = MarkUsersFrames(stack);
    if (!folds_ || std::find(is_shown.begin(), is_shown.end(), true) == is_shown.end()) {
      is_shown.assign(stack.size(), true);
    }
    size_t width = 2;
    for (size_t i = 0; i < stack.size(); ++i) {
      const size_t letters = Name(stack[i].function).size();
      if (is_shown[i] && letters <= kWidestAlignedFunction) width = std::max(width, letters);
    }
    for (size_t i = 0, end = 0; i < stack.size(); i = end) {
      for (end = i + 1; !is_shown[i] && end < stack.size() && !is_shown[end];) ++end;
      if (end - i > 1) {
        const std::string owners = OwnersOf(std::span(stack).subspan(i, end - i));
        Line("  ", Paint(color_, kDim, absl::StrFormat("#%d-%d in %s", i, end - 1, owners)));
        continue;
      }
      const Frame& frame = stack[i];
      const std::string name =
          absl::StrFormat("%-*s", width, frame.function.empty() ? "??" : Name(frame.function));
      Line("  #", i, " ", Paint(color_ && &frame == own, kBold, name), "  ",
           Paint(color_, kCyan, PlaceOf(frame)));
      if (!frame.source.empty())
        Line("       ", Paint(color_, kDim, absl::StripAsciiWhitespace(frame.source)));
    }
  }

  void AddOtherSide(const OtherSide& other) {
    if (other.kernel) AddStack("the other side, in device code at", other.kernel->device_stack);
    if (finding_.kind == Kind::kSharedRace || finding_.kind == Kind::kBarrierMisuse) return;
    AddStack(absl::StrCat("the other side, ", other.kernel ? "launched" : other.api, " at"),
             other.stack);
  }

  void AddAllocation(const AllocationInfo& allocation) {
    const std::string heading = DescribeAllocation(allocation);
    if (allocation.stack.empty()) Line(Printable(heading));
    AddStack(heading + " at", allocation.stack);
    AddStack("freed at", allocation.free_stack);
  }

  void AddLaunches() {
    if (finding_.launches.empty()) return;
    const bool marks = std::ranges::any_of(finding_.launches, &LaunchInfo::candidate);
    Line("last launches, oldest first", marks ? " (* may be at fault)" : "", ":");
    for (const LaunchInfo& launch : finding_.launches) {
      const Frame* frame = UserFrame(launch.stack);
      Line(launch.candidate ? "  * " : "    ", Printable(Name(DescribeLaunch(launch))),
           frame != nullptr ? "  " + Paint(color_, kCyan, PlaceOf(*frame)) : "");
    }
  }

  const Finding& finding_;
  const bool color_, folds_;
  std::string text_;
};

std::string RenderSites(std::vector<SiteCount> sites, SiteList list) {
  if (list == SiteList::kRepeated)
    std::erase_if(sites, [](const SiteCount& site) { return site.count < 2; });
  std::ranges::stable_sort(sites, std::greater(), &SiteCount::count);
  const size_t listed = std::min(sites.size(), kMostSitesListed);
  std::string text;
  for (const SiteCount& site : std::span(sites).first(listed)) {
    text += RenderNote(
        Counted(site.count, "time"),
        absl::StrCat(
            NameOf(site.kind), site.location.empty() ? "" : " in ", Abridged(site.location),
            site.overrun == 0 ? "" : ", as far as " + Counted(site.overrun, "byte") + " outside"));
  }
  if (listed < sites.size())
    text += RenderNote("", "and " + Counted(sites.size() - listed, "more site"));
  return text;
}

}  // namespace

bool WantsColor(Color setting, bool to_terminal) {
  if (setting != Color::kAuto) return setting == Color::kAlways;
  return to_terminal && absl::NullSafeStringView(std::getenv("NO_COLOR")).empty() &&
         absl::NullSafeStringView(std::getenv("TERM")) != "dumb";
}

std::string RenderFinding(const Finding& finding, bool color, Stacks stacks) {
  return FindingText(finding, color, stacks).Render();
}

std::string RenderSummary(const SummaryRecord& summary, SiteList list, absl::string_view scope,
                          bool color) {
  const CoverageCounts& coverage = summary.coverage;
  std::string text;
  for (const std::string& gap : DescribeGaps(coverage)) text += RenderNote("coverage", gap);
  for (const std::string& rule : summary.unused_suppressions)
    text += RenderNote("unused suppression", rule);
  text += RenderSites(summary.sites, list);
  const char* style = summary.errors > 0 ? kRed : summary.warnings > 0 ? kYellow : kGreen;
  return absl::StrCat(text, "cudaguard: ", Paint(color, style, DescribeCounts(summary)), scope,
                      "; ", DescribeLaunchCounts(coverage), "\n");
}

std::string RenderNote(absl::string_view label, absl::string_view text) {
  return absl::StrCat("cudaguard: ", label, label.empty() ? "" : ": ", Printable(text), "\n");
}

std::string PlaceOf(const Frame& frame) {
  if (frame.line > 0) return absl::StrCat(ShortPath(frame.file), ":", frame.line);
  if (frame.module.empty()) return std::string(ShortPath(frame.file));
  return absl::StrFormat("%s+%#x", ShortPath(frame.module), frame.offset);
}

std::string LocationOf(const Finding& finding) {
  const Frame* frame = UserFrame(finding);
  if (frame == nullptr) return finding.kernel ? finding.kernel->name : finding.api;
  if (frame->function.empty()) return PlaceOf(*frame);
  // The parameters are in the stack; here they would push the line number out of sight.
  const absl::string_view name = frame->function;
  const size_t parameters = name.rfind('(');
  const bool is_plain = parameters != name.npos && parameters > 0 &&
                        name.find(')', parameters) == name.rfind(')') &&
                        !absl::StrContains(name.substr(name.rfind(')') + 1), "::");
  return absl::StrCat(is_plain ? name.substr(0, parameters) : name, " at ", PlaceOf(*frame));
}

std::string DescribeSite(const Finding& finding) {
  std::vector<std::string> parts;
  if (!finding.operand.empty()) parts.push_back(finding.operand);
  if (finding.kernel && finding.kernel->line > 0)
    parts.push_back(absl::StrCat("kernel line ", finding.kernel->line));
  return LocationOf(finding) + (parts.empty() ? "" : " (" + absl::StrJoin(parts, ", ") + ")");
}

std::vector<Detail> RowsOf(const Finding& finding) {
  std::vector<Detail> rows;
  const auto add = [&](const char* label, std::string text) {
    if (std::ranges::count(finding.details, label, &Detail::label) == 0)
      rows.push_back({label, std::move(text)});
  };
  if (const auto& kernel = finding.kernel) {
    add("kernel", kernel->line == 0 ? kernel->name
                                    : absl::StrCat(kernel->name, " at ", ShortPath(kernel->file),
                                                   ":", kernel->line));
    if (kernel->thread && kernel->block)
      add("thread", absl::StrCat(Triple(*kernel->thread), " of block ", Triple(*kernel->block)));
  }
  if (std::string name = OperatorOf(finding.stack); !name.empty()) add("operator", std::move(name));
  rows.insert(rows.end(), finding.details.begin(), finding.details.end());
  if (finding.blame == Blame::kLibrary) add("blame", "the library, not its caller");
  return rows;
}

std::string DescribeAllocation(const AllocationInfo& allocation) {
  std::string heading = absl::StrFormat("allocation [%#x, %#x)", allocation.address,
                                        allocation.address + allocation.size);
  if (!allocation.role.empty()) heading = absl::StrCat(allocation.role, ": ", heading);
  absl::StrAppend(&heading, " of ", Counted(allocation.size, "byte"));
  if (!allocation.api.empty()) absl::StrAppend(&heading, " made by ", allocation.api);
  if (allocation.thread != 0) absl::StrAppend(&heading, " in thread ", allocation.thread);
  return heading;
}

std::string DescribeCounts(const SummaryRecord& summary) {
  std::string counts =
      absl::StrCat(Counted(summary.errors, "error"), ", ", Counted(summary.warnings, "warning"));
  if (summary.suppressed > 0) absl::StrAppend(&counts, ", ", summary.suppressed, " suppressed");
  if (summary.baselined > 0) absl::StrAppend(&counts, ", ", summary.baselined, " in the baseline");
  return counts;
}

std::string DescribeLaunchCounts(const CoverageCounts& coverage) {
  const uint64_t partial = coverage.launches_partial;
  return absl::StrFormat(
      "launches: %d exact, %s%d guarded, %d unchecked%s", coverage.launches_exact,
      partial > 0 ? absl::StrCat(partial, " partial, ") : "", coverage.launches_guarded,
      coverage.launches_unchecked,
      coverage.launches_sampled == 0 ? ""
                                     : absl::StrCat("; ", coverage.launches_sampled,
                                                    " sampled for races and unwritten memory"));
}

std::vector<std::string> DescribeGaps(const CoverageCounts& coverage) {
  std::map<std::string, std::vector<CoverageReason>> by_id;
  for (const CoverageReason& reason : coverage.reasons) {
    if (!reason.minor) by_id[reason.id].push_back(reason);
  }
  std::vector<std::string> lines;
  for (const auto& [id, cases] : by_id) {
    if (cases.size() <= kMostCasesOfAGap) {
      for (const CoverageReason& reason : cases) lines.push_back(DescribeReason(reason));
      continue;
    }
    CoverageReason all = *std::ranges::max_element(cases, {}, &CoverageReason::count);
    absl::StrAppend(&all.text, " (and ", cases.size() - 1, " more like it, listed in the JSON)");
    all.count = 0;
    for (const CoverageReason& reason : cases) all.count += reason.count;
    lines.push_back(DescribeReason(all));
  }
  return lines;
}

std::string DescribeReason(const CoverageReason& reason) {
  return absl::StrCat(reason.text, " [", reason.id, ": ", reason.count, "]");
}

std::string DescribeLaunch(const LaunchInfo& launch) {
  return absl::StrFormat("%s<<<%s, %s>>>%s%s on stream %#x", launch.kernel, Triple(launch.grid),
                         Triple(launch.block), launch.api.empty() ? "" : " by ", launch.api,
                         launch.stream);
}

absl::string_view ShortPath(absl::string_view path) {
  static const std::string* const folder = new std::string(AbsolutePath(""));
  return absl::StripPrefix(path, *folder);
}

std::string Printable(absl::string_view text) {
  std::string printable;
  printable.reserve(text.size());
  for (const char c : text) {
    if (absl::ascii_iscntrl(c)) {
      absl::StrAppendFormat(&printable, "\\x%02x", c);
    } else {
      printable += c;
    }
  }
  return printable;
}

std::string PrintableLines(absl::string_view text, size_t indent) {
  return absl::StrJoin(absl::StrSplit(text, '\n'), "\n" + std::string(indent, ' '),
                       [](std::string* out, absl::string_view line) { *out += Printable(line); });
}

Detail LaunchDetail(const LaunchShape& shape) {
  const auto& [grid, block, shared_bytes] = shape;
  return {"launch", absl::StrFormat("grid %s, block %s, %d bytes of dynamic shared memory",
                                    Triple(grid), Triple(block), shared_bytes)};
}

std::string Counted(uint64_t count, absl::string_view noun) {
  const bool takes_es = absl::EndsWith(noun, "s") || absl::EndsWith(noun, "ch");
  return absl::StrCat(count, " ", noun, count == 1 ? "" : takes_es ? "es" : "s");
}

}  // namespace cudaguard
