#include "blas/checks/workspaces.h"

#include <mutex>
#include <optional>
#include <unordered_map>

#include "base/immortal.h"
#include "base/mutex.h"
#include "blas/checks/problem.h"
#include "report/reporter.h"
#include "shadow/shadow_table.h"

namespace cudaguard::blas {
namespace {

using P = Parameter;

struct Workspace {
  uint64_t address = 0;
  int64_t bytes = 0;
};

struct Workspaces {
  Mutex mutex{LockRank::kLeaf};
  std::unordered_map<int64_t, Workspace> by_handle;
};

bool OnlyChangesHandle(const Arguments& arguments) {
  return arguments.Has(P::workspace) || arguments.signature->rules().empty();
}

std::optional<Workspace> WorkspaceOf(int64_t handle) {
  auto& workspaces = Immortal<Workspaces>();
  const std::lock_guard lock(workspaces.mutex);
  const auto found = workspaces.by_handle.find(handle);
  if (found == workspaces.by_handle.end()) return std::nullopt;
  return found->second;
}

}  // namespace

void TrackWorkspace(const Arguments& arguments) {
  if (!arguments.Has(P::handle) || !OnlyChangesHandle(arguments)) return;
  const Workspace workspace{static_cast<uint64_t>(arguments[P::workspace]),
                            arguments[P::workspaceSizeInBytes]};
  auto& workspaces = Immortal<Workspaces>();
  const std::lock_guard lock(workspaces.mutex);
  if (workspace.bytes > 0) {
    workspaces.by_handle[arguments[P::handle]] = workspace;
  } else {
    workspaces.by_handle.erase(arguments[P::handle]);
  }
}

Judgement CheckWorkspace(const Arguments& arguments, StackId stack) {
  if (!arguments.Has(P::handle) || OnlyChangesHandle(arguments)) return Judgement::kVerified;
  const std::optional<Workspace> workspace = WorkspaceOf(arguments[P::handle]);
  if (!workspace) return Judgement::kVerified;
  // Frameworks release a pool block early and rely on stream order, so blocks do not count.
  const std::optional<Allocation> found = Shadow().FindOuter(workspace->address);
  if (!found) return Judgement::kUnverified;
  if (!found->freed()) return Judgement::kVerified;
  const Problem problem{.what = Problem::What::kFreedWorkspace,
                        .operand = {.name = "workspace",
                                    .address = workspace->address,
                                    .element = kByte,
                                    .traits = kWritten,
                                    .columns = {"workspaceSizeInBytes", workspace->bytes}},
                        .verdict = {RangeStatus::kFreed, *found}};
  Report({KindOf(problem), stack}, [&] { return Describe(problem, arguments, stack); });
  return Judgement::kUnverified;
}

}  // namespace cudaguard::blas
