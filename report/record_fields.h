// The fields of each JSON object, in order, listed once for both writing and reading. A field has
// its member's name, so renaming a member changes the format.
#pragma once

#include <concepts>
#include <nlohmann/json.hpp>
#include <type_traits>

#include "report/records.h"

namespace cudaguard {

template <typename T, typename Struct>
concept MaybeConst = std::same_as<std::remove_const_t<T>, Struct>;

#define REQUIRED_FIELD(name) io.Required(#name, self.name);
#define ALWAYS_FIELD(name) io.Always(#name, self.name);
#define KNOWN_FIELD(name) io(#name, self.name);
// Must be in the input.
#define REQUIRED(...) NLOHMANN_JSON_PASTE(REQUIRED_FIELD, __VA_ARGS__)
// Written even when empty or 0.
#define ALWAYS(...) NLOHMANN_JSON_PASTE(ALWAYS_FIELD, __VA_ARGS__)
#define IF_KNOWN(...) NLOHMANN_JSON_PASTE(KNOWN_FIELD, __VA_ARGS__)
#define ADDRESS(name) io.Address(#name, self.name)

void Fields(auto& io, MaybeConst<Frame> auto& self) {
  ALWAYS(function, file, line, module, offset);
  IF_KNOWN(build_id, source);
}

void Fields(auto& io, MaybeConst<KernelInfo> auto& self) {
  ALWAYS(name, file, line);
  IF_KNOWN(block, thread, device_stack);
}

void Fields(auto& io, MaybeConst<AccessInfo> auto& self) {
  ADDRESS(address);
  ALWAYS(size, offset);
}

void Fields(auto& io, MaybeConst<AllocationInfo> auto& self) {
  ADDRESS(address);
  ALWAYS(size);
  IF_KNOWN(api, thread);
  ALWAYS(stack);
  IF_KNOWN(freed, free_stack, role);
}

void Fields(auto& io, MaybeConst<MatrixInfo> auto& self) {
  ALWAYS(rows, columns, leading_dimension, element_size);
}

void Fields(auto& io, MaybeConst<FaultInfo> auto& self) {
  ALWAYS(error, candidates, exact);
  IF_KNOWN(recursive);
  ALWAYS(clean_launches);
  IF_KNOWN(reproducer);
}

void Fields(auto& io, MaybeConst<LaunchInfo> auto& self) {
  ALWAYS(kernel, grid, block);
  ADDRESS(stream);
  IF_KNOWN(api, candidate, stack);
}

void Fields(auto& io, MaybeConst<Detail> auto& self) { ALWAYS(label, text); }

void Fields(auto& io, MaybeConst<RelatedStack> auto& self) { ALWAYS(label, stack); }

void Fields(auto& io, MaybeConst<OtherSide> auto& self) {
  IF_KNOWN(api, kernel);
  ALWAYS(stack);
}

void Fields(auto& io, MaybeConst<Finding> auto& self) {
  REQUIRED(kind, severity);
  ALWAYS(blame, message);
  IF_KNOWN(api, operand, thread, kernel, access, matrix, fault, details);
  ALWAYS(stack);
  IF_KNOWN(other, allocation, related_stacks, arguments, launches, hints);
}

void Fields(auto& io, MaybeConst<Origin> auto& self) { IF_KNOWN(pid, process, host, rank); }

void Fields(auto& io, MaybeConst<StartRecord> auto& self) {
  Fields(io, self.origin);
  ALWAYS(command);
  io.Object("versions", [&](auto& versions) {
    versions.Always("cudaguard", self.cudaguard_version);
    versions.Always("driver", self.driver_version);
  });
  IF_KNOWN(device);
}

void Fields(auto& io, MaybeConst<FindingRecord> auto& self) {
  Fields(io, self.origin);
  ALWAYS(site, fingerprint, count);
  IF_KNOWN(overrun);
  Fields(io, self.finding);
  IF_KNOWN(processes);
}

void Fields(auto& io, MaybeConst<SiteCount> auto& self) {
  ALWAYS(site, kind, severity, location, count);
  IF_KNOWN(overrun);
}

void Fields(auto& io, MaybeConst<CoverageReason> auto& self) {
  ALWAYS(id, text, count);
  IF_KNOWN(minor);
}

void Fields(auto& io, MaybeConst<CoverageCounts> auto& self) {
  ALWAYS(launches_exact, launches_partial, launches_guarded, launches_unchecked, launches_sampled,
         reasons);
  IF_KNOWN(cublas_calls_checked);
}

void Fields(auto& io, MaybeConst<SummaryRecord> auto& self) {
  Fields(io, self.origin);
  ALWAYS(errors, warnings);
  IF_KNOWN(suppressed, baselined);
  ALWAYS(sites, coverage);
  IF_KNOWN(unused_suppressions);
}

void Fields(auto& io, MaybeConst<MergedReport> auto& self) {
  ALWAYS(processes);
  REQUIRED(findings);
  ALWAYS(summary, unfinished, notes);
}

}  // namespace cudaguard
