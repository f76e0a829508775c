#include "instrument/binary/cubin_ptx.h"

#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "instrument/binary/cubin_lines.h"

namespace cudaguard::instrument {
namespace {

constexpr absl::string_view kTextSection = ".nv_debug_ptx_txt";

using Locations = std::vector<SourceLocation>;
using LocationsByPtxLine = std::map<size_t, const Locations*>;  // Lines count from 0.

// Writes .loc directives, and then the file and function names that they refer to.
class LocationWriter {
 public:
  void AppendDirectives(const Locations& locations, std::string& out) {
    std::string caller;
    for (auto location = locations.rbegin(); location != locations.rend(); ++location) {
      std::string place = absl::StrCat(Number(files_, location->file), " ", location->line, " 0");
      absl::StrAppend(&out, ".loc ", place);
      if (!caller.empty()) {
        absl::StrAppend(&out, ", function_name ", kLabel, Number(functions_, location->function),
                        ", inlined_at ", caller);
      }
      out += '\n';
      caller = std::move(place);
    }
  }

  void AppendNames(std::string& out) const {
    for (const auto& [file, number] : files_) {
      const bool quotable = file.find_first_of("\"\n") == std::string::npos;
      absl::StrAppend(&out, ".file ", number, " \"", quotable ? file : "", "\"\n");
    }
    if (functions_.empty()) return;
    out += ".section .debug_str\n{\n";
    for (const auto& [function, number] : functions_) {
      absl::StrAppend(&out, kLabel, number, ":\n.b8 ");
      for (const unsigned char letter : function) absl::StrAppend(&out, unsigned{letter}, ",");
      out += "0\n";
    }
    out += "}\n";
  }

 private:
  static constexpr absl::string_view kLabel = "$L__inlined_name";

  static size_t Number(std::map<std::string, size_t>& names, const std::string& name) {
    return names.try_emplace(name, names.size() + 1).first->second;
  }

  std::map<std::string, size_t> files_;
  std::map<std::string, size_t> functions_;
};

LocationsByPtxLine Locate(absl::string_view section, const LineTable& ptx_lines,
                          const LineTable& source_lines) {
  LocationsByPtxLine located;
  for (const auto& [address, in_ptx] : ptx_lines) {
    if (section != kTextSection && !absl::EndsWith(in_ptx.front().file, section)) continue;
    const auto after = source_lines.upper_bound(address);
    if (after == source_lines.begin()) continue;
    located.try_emplace(in_ptx.front().line - 1, &std::prev(after)->second);
  }
  return located;
}

bool EndsStatement(absl::string_view line) {
  line = absl::StripTrailingAsciiWhitespace(line.substr(0, line.find("//")));
  return !line.empty() && absl::StrContains(";:{}", line.back());
}

// A .loc may have stood on any blank line, so each run of other lines has one location.
std::string RestoreLocations(absl::string_view text, const LocationsByPtxLine& located) {
  const std::vector<absl::string_view> lines = absl::StrSplit(text, absl::ByChar('\0'));
  LocationWriter writer;
  std::string ptx;
  bool between_statements = false;
  for (size_t first = 0, end = 0; first < lines.size(); first = end + 1) {
    for (end = first; end < lines.size() && !lines[end].empty();) ++end;
    if (end == first) continue;
    const auto after = located.lower_bound(end);
    const bool declares = lines[first].front() == '.';
    if (between_statements && !declares && after != located.lower_bound(first)) {
      writer.AppendDirectives(*std::prev(after)->second, ptx);
    }
    for (size_t line = first; line < end; ++line) absl::StrAppend(&ptx, lines[line], "\n");
    between_statements = EndsStatement(lines[end - 1]);
  }
  writer.AppendNames(ptx);
  return ptx;
}

}  // namespace

std::vector<std::string> RecoverPtx(const Cubin& cubin) {
  const LineTable ptx_lines = ReadPtxLines(cubin);
  const LineTable source_lines = ReadSourceLines(cubin);
  std::vector<std::string> modules;
  for (const Cubin::Section& section : cubin.sections()) {
    if (!absl::StartsWith(section.name, kTextSection)) continue;
    modules.push_back(
        RestoreLocations(section.bytes, Locate(section.name, ptx_lines, source_lines)));
  }
  return modules;
}

}  // namespace cudaguard::instrument
