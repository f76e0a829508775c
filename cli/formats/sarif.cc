// SARIF 2.1.0, for code-scanning services and editors.
#include <algorithm>
#include <nlohmann/json.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "cli/formats/common.h"
#include "cli/formats/formats.h"
#include "report/identity.h"
#include "report/text.h"
#include "report/user_frame.h"

namespace cudaguard {
namespace {

using Json = nlohmann::ordered_json;

// In the order of Kind.
constexpr std::array<const char*, kKindNames.size()> kDescriptions = {
    "A read outside an allocation",
    "A write outside an allocation",
    "An access to freed memory",
    "A second free of one allocation",
    "A free of a pointer that no allocation call returned",
    "An access outside a kernel's shared memory",
    "An access outside a thread's local array",
    "An access that is not aligned to its size",
    "An access to memory that the device cannot reach",
    "An argument that the call cannot accept",
    "A device fault whose address is unknown",
    "An allocation that was never freed",
    "Two threads touch the same shared memory with no barrier between",
    "A barrier or warp mask that not all its threads reach",
    "A use of memory that nothing wrote",
    "Work in two streams touches the same memory in no order",
    "An assertion failed in a kernel",
};

std::string Dump(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

// Viewers would turn "[text](target)" into a link.
Json Message(absl::string_view text) {
  return {{"text", absl::StrReplaceAll(text, {{"](", "\\]("}})}};
}

std::string UriOf(absl::string_view path) {
  path = ShortPath(path);
  std::string uri = absl::StartsWith(path, "/") ? "file://" : "";
  for (const char c : path) {
    if (absl::ascii_isalnum(c) || absl::StrContains("/-._~", c)) {
      uri += c;
    } else {
      absl::StrAppendFormat(&uri, "%%%02X", static_cast<unsigned char>(c));
    }
  }
  return uri;
}

Json Location(const Frame& frame) {
  Json location = Json::object();
  if (!frame.file.empty()) {
    location["physicalLocation"]["artifactLocation"]["uri"] = UriOf(frame.file);
    if (frame.line > 0) location["physicalLocation"]["region"]["startLine"] = frame.line;
  } else if (!frame.module.empty()) {
    location["physicalLocation"]["artifactLocation"]["uri"] = UriOf(frame.module);
    location["physicalLocation"]["address"]["relativeAddress"] = frame.offset;
  }
  if (!frame.function.empty())
    location["logicalLocations"][0]["fullyQualifiedName"] = frame.function;
  return location;
}

void AddStack(Json& result, absl::string_view label, const Stack& stack) {
  if (stack.empty()) return;
  Json entry = {{"message", Message(label)}};
  for (const Frame& frame : stack) entry["frames"].push_back({{"location", Location(frame)}});
  Json& stacks = result["stacks"];
  if (std::find(stacks.begin(), stacks.end(), entry) != stacks.end())
    return;  // SARIF forbids repeats.
  stacks.push_back(std::move(entry));
  Json related = Location(*UserFrame(stack));
  if (!related.contains("physicalLocation")) return;  // GitHub would reject the whole file.
  related["id"] = stacks.size();
  related["message"] = Message(label);
  result["relatedLocations"].push_back(std::move(related));
}

Json Result(const FindingRecord& record) {
  const Finding& finding = record.finding;
  std::string text = finding.message.empty() ? NameOf(finding.kind) : finding.message;
  for (const Detail& row : finding.details) absl::StrAppend(&text, "\n", row.label, ": ", row.text);
  for (const std::string& hint : finding.hints) absl::StrAppend(&text, "\nhint: ", hint);
  Json result = {{"ruleId", NameOf(finding.kind)},
                 {"ruleIndex", static_cast<int>(finding.kind)},
                 {"level", NameOf(finding.severity)},
                 {"message", Message(text)},
                 {"occurrenceCount", std::max<uint64_t>(record.count, 1)}};
  result["partialFingerprints"]["cudaguard/v1"] = record.fingerprint;
  result["properties"]["blame"] = NameOf(finding.blame);
  if (const std::optional<Frame> place = FrameToAnnotate(finding)) {
    result["locations"].push_back(Location(*place));
  } else if (const Frame* frame = UserFrame(finding)) {
    result["locations"].push_back(Location(*frame));
  }
  if (finding.kernel) {
    result["properties"]["kernel"] = finding.kernel->name;
    AddStack(result, "in device code", finding.kernel->device_stack);
  }
  AddStack(result, finding.kernel ? "launched here" : "called here", finding.stack);
  if (finding.other) {
    if (finding.other->kernel)
      AddStack(result, "the other side, in device code", finding.other->kernel->device_stack);
    AddStack(result, "the other side", finding.other->stack);
  }
  if (finding.allocation) {
    AddStack(result, "allocated here", finding.allocation->stack);
    AddStack(result, "freed here", finding.allocation->free_stack);
  }
  for (const RelatedStack& related : finding.related_stacks)
    AddStack(result, related.label, related.stack);
  return result;
}

Json Tool() {
  Json tool;
  tool["driver"] = {{"name", "cudaguard"}, {"version", CUDAGUARD_VERSION}};
  for (size_t i = 0; i < kKindNames.size(); ++i) {
    tool["driver"]["rules"].push_back(
        {{"id", kKindNames[i]}, {"shortDescription", Message(kDescriptions[i])}});
  }
  return tool;
}

Json Invocation(const MergedReport& report) {
  Json notifications = Json::array();
  const auto notify = [&](const char* level, absl::string_view text) {
    notifications.push_back({{"level", level}, {"message", Message(text)}});
  };
  for (const StartRecord& start : report.unfinished) notify("error", DescribeUnfinished(start));
  for (const std::string& note : report.notes) notify("warning", note);
  for (const CoverageReason& reason : report.summary.coverage.reasons) notify("note", reason.text);
  return {{"executionSuccessful", report.unfinished.empty()},
          {"toolExecutionNotifications", std::move(notifications)}};
}

}  // namespace

// One result at a time, since a tree of them all would take many times the text's memory.
std::string RenderSarif(const MergedReport& report) {
  std::string text = absl::StrCat(
      R"({"version":"2.1.0","$schema":"https://json.schemastore.org/sarif-2.1.0.json","runs":[{"tool":)",
      Dump(Tool()), R"(,"invocations":[)", Dump(Invocation(report)), R"(],"results":[)");
  for (const FindingRecord& record : report.findings) {
    absl::StrAppend(&text, &record == report.findings.data() ? "\n" : ",\n", Dump(Result(record)));
  }
  return text += "\n]}]}\n";
}

}  // namespace cudaguard
