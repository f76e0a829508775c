// The JSON name of every field, listed once for both writing and reading. `io.Required` fields
// must be in the input, `io.Always` ones are written even when empty, and the rest only when known.
#pragma once

#include <concepts>
#include <type_traits>

#include "report/records.h"

namespace cudaguard {

template <typename T, typename Struct>
concept MaybeConst = std::same_as<std::remove_const_t<T>, Struct>;

void Fields(auto& io, MaybeConst<Frame> auto& frame) {
  io.Always("function", frame.function);
  io.Always("file", frame.file);
  io.Always("line", frame.line);
  io.Always("module", frame.module);
  io.Always("offset", frame.offset);
  io("build_id", frame.build_id);
  io("source", frame.source);
}

void Fields(auto& io, MaybeConst<KernelInfo> auto& kernel) {
  io.Always("name", kernel.name);
  io.Always("file", kernel.file);
  io.Always("line", kernel.line);
  io("block", kernel.block);
  io("thread", kernel.thread);
  io("device_stack", kernel.device_stack);
}

void Fields(auto& io, MaybeConst<AccessInfo> auto& access) {
  io.Address("address", access.address);
  io.Always("size", access.size);
  io.Always("offset", access.offset);
}

void Fields(auto& io, MaybeConst<AllocationInfo> auto& allocation) {
  io.Address("address", allocation.address);
  io.Always("size", allocation.size);
  io("api", allocation.api);
  io("thread", allocation.thread);
  io.Always("stack", allocation.stack);
  io("freed", allocation.freed);
  io("free_stack", allocation.free_stack);
  io("role", allocation.role);
}

void Fields(auto& io, MaybeConst<MatrixInfo> auto& matrix) {
  io.Always("rows", matrix.rows);
  io.Always("columns", matrix.columns);
  io.Always("leading_dimension", matrix.leading_dimension);
  io.Always("element_size", matrix.element_size);
}

void Fields(auto& io, MaybeConst<FaultInfo> auto& fault) {
  io.Always("error", fault.error);
  io.Always("candidates", fault.candidates);
  io.Always("exact", fault.exact);
  io("recursive", fault.recursive);
  io.Always("clean_launches", fault.clean_launches);
  io("reproducer", fault.reproducer);
}

void Fields(auto& io, MaybeConst<LaunchInfo> auto& launch) {
  io.Always("kernel", launch.kernel);
  io.Always("grid", launch.grid);
  io.Always("block", launch.block);
  io.Address("stream", launch.stream);
  io("api", launch.api);
  io("candidate", launch.candidate);
  io("stack", launch.stack);
}

void Fields(auto& io, MaybeConst<Detail> auto& detail) {
  io.Always("label", detail.label);
  io.Always("text", detail.text);
}

void Fields(auto& io, MaybeConst<RelatedStack> auto& related) {
  io.Always("label", related.label);
  io.Always("stack", related.stack);
}

void Fields(auto& io, MaybeConst<Finding> auto& finding) {
  io.Required("kind", finding.kind);
  io.Required("severity", finding.severity);
  io.Always("blame", finding.blame);
  io.Always("message", finding.message);
  io("api", finding.api);
  io("operand", finding.operand);
  io("thread", finding.thread);
  io("kernel", finding.kernel);
  io("access", finding.access);
  io("matrix", finding.matrix);
  io("fault", finding.fault);
  io("details", finding.details);
  io.Always("stack", finding.stack);
  io("allocation", finding.allocation);
  io("related_stacks", finding.related_stacks);
  io("arguments", finding.arguments);
  io("launches", finding.launches);
  io("hints", finding.hints);
}

void Fields(auto& io, MaybeConst<Origin> auto& origin) {
  io("pid", origin.pid);
  io("process", origin.process);
  io("host", origin.host);
  io("rank", origin.rank);
}

void Fields(auto& io, MaybeConst<StartRecord> auto& start) {
  Fields(io, start.origin);
  io.Always("command", start.command);
  io.Object("versions", [&](auto& versions) {
    versions.Always("cudaguard", start.cudaguard_version);
    versions.Always("driver", start.driver_version);
  });
  io("device", start.device);
}

void Fields(auto& io, MaybeConst<FindingRecord> auto& record) {
  Fields(io, record.origin);
  io.Always("site", record.site);
  io.Always("fingerprint", record.fingerprint);
  io.Always("count", record.count);
  Fields(io, record.finding);
  io("processes", record.processes);
}

void Fields(auto& io, MaybeConst<SiteCount> auto& site) {
  io.Always("site", site.site);
  io.Always("kind", site.kind);
  io.Always("severity", site.severity);
  io.Always("location", site.location);
  io.Always("count", site.count);
}

void Fields(auto& io, MaybeConst<CoverageReason> auto& reason) {
  io.Always("id", reason.id);
  io.Always("text", reason.text);
  io.Always("count", reason.count);
  io("minor", reason.minor);
}

void Fields(auto& io, MaybeConst<CoverageCounts> auto& coverage) {
  io.Always("launches_exact", coverage.launches_exact);
  io.Always("launches_guarded", coverage.launches_guarded);
  io.Always("launches_unchecked", coverage.launches_unchecked);
  io.Always("reasons", coverage.reasons);
}

void Fields(auto& io, MaybeConst<SummaryRecord> auto& summary) {
  Fields(io, summary.origin);
  io.Always("errors", summary.errors);
  io.Always("warnings", summary.warnings);
  io("suppressed", summary.suppressed);
  io("baselined", summary.baselined);
  io.Always("sites", summary.sites);
  io.Always("coverage", summary.coverage);
  io("unused_suppressions", summary.unused_suppressions);
}

void Fields(auto& io, MaybeConst<MergedReport> auto& report) {
  io.Always("processes", report.processes);
  io.Required("findings", report.findings);
  io.Always("summary", report.summary);
  io.Always("unfinished", report.unfinished);
  io.Always("notes", report.notes);
}

}  // namespace cudaguard
