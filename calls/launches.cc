#include "calls/launches.h"

#include <cstdlib>

#include "allocator/canaries.h"
#include "base/driver/driver.h"
#include "base/options.h"
#include "base/thread_id.h"
#include "calls/graphs.h"
#include "calls/kernel_runs.h"
#include "calls/stream_ordered.h"
#include "calls/synchronization.h"
#include "report/trace.h"
#include "timeline/captures.h"
#include "timeline/flight_recorder.h"

namespace cudaguard {
namespace {

bool LaunchesBlock() {
  static const bool blocking = [] {
    const char* value = std::getenv("CUDA_LAUNCH_BLOCKING");
    return value != nullptr && value[0] == '1';
  }();
  return blocking;
}

void Trace(const LaunchRecord& launch) {
  TraceLaunch({.kernel = launch.graph ? "graph" : Demangle(launch.run.kernel->name),
               .grid = launch.run.grid,
               .block = launch.run.block,
               .stream = reinterpret_cast<uint64_t>(launch.stream),
               .api = launch.api});
}

void Begin(const LaunchRecord& launch, bool may_overlap) {
  CollectKernelFindings();
  if (!launch.run.exact) AllCanaries().PaintNew();
  if (IsTracing()) Trace(launch);
  Recorder().BeforeLaunch(launch, may_overlap);
}

// Returns whether the launch ran or will.
bool End(LaunchRecord&& launch, bool may_signal, CUresult result) {
  // A blocking launch returns its own fault.
  if (result != CUDA_SUCCESS && !(LaunchesBlock() && IsDeviceFault(result))) return false;
  CUstream stream = launch.stream;
  const StreamOrderedUses uses(launch);
  uses.Commit(Recorder().AfterLaunch(std::move(launch)));
  if (may_signal) Recorder().Signal(stream);
  if (result == CUDA_SUCCESS && (GetOptions().sync_launches || LaunchesBlock())) {
    // The program meets a fault where it would have, at its own next call.
    NoteResult(WaitForStream(stream), "the wait after it");
  }
  return true;
}

LaunchRecord RecordOf(const LaunchCall& call, const LaunchRequest& request,
                      const CheckedLaunch* checked) {
  return {.run = DescribeRun(request, checked),
          .api = call.api,
          .context = request.context,
          .stream = call.stream,
          .thread = ThreadId()};
}

thread_local std::optional<LaunchRecord> unhooked_launch;

void BeforeUnhookedLaunch(const LaunchCall& call) {
  unhooked_launch.reset();
  if (call.function == nullptr || IsCapturing(call.stream)) return;
  const LaunchRequest request = RequestFor(call, CurrentContext(), false);
  unhooked_launch = RecordOf(call, request, nullptr);
  Begin(*unhooked_launch, call.may_overlap);
}

void AfterUnhookedLaunch(CUresult result) {
  if (!unhooked_launch) return;
  const RunCoverage coverage = CoverageOf(unhooked_launch->run, nullptr);
  if (End(*std::exchange(unhooked_launch, std::nullopt), false, result)) coverage.Count();
}

}  // namespace

CUresult Launch(const LaunchCall& call, ForwardLaunch forward) {
  if (call.function == nullptr) return forward(call.parameters, call.extra);
  if (IsCapturing(call.stream)) {
    NodeRecord node;
    const CUresult result = MakeKernelNode(call, CurrentContext(), node, forward);
    if (result == CUDA_SUCCESS) AddCapturedNode(call.stream, std::move(node));
    return result;
  }
  const LaunchRequest request = RequestFor(call, CurrentContext(), false);
  const CheckedLaunch checked(request);
  LaunchRecord launch = RecordOf(call, request, &checked);
  const RunCoverage coverage = CoverageOf(launch.run, &checked);
  Begin(launch, call.may_overlap);
  const CUresult result = forward(checked.parameters(), checked.extra());
  if (End(std::move(launch), call.may_overlap, result)) coverage.Count();
  return result;
}

CUresult Replay(CUgraphExec graph, CUstream stream, const char* api,
                absl::FunctionRef<CUresult()> forward) {
  const std::shared_ptr<const ReplayPlan> plan = PlanOf(graph);
  if (plan == nullptr || IsCapturing(stream)) return forward();
  LaunchRecord launch{.run = {.stack = CaptureStack(), .exact = plan->exact},
                      .graph = {plan, &plan->runs},
                      .api = api,
                      .context = CurrentContext(),
                      .stream = stream,
                      .thread = ThreadId()};
  if (!CheckReplayedCopies(*plan, api, launch.run.stack)) return CUDA_ERROR_INVALID_VALUE;
  BeforeReplay(plan->checks, launch.context, stream, NextSequence(), launch.run.stack);
  Begin(launch, false);
  const CUresult result = forward();
  // Its event and host nodes order other work in ways that we do not follow.
  if (End(std::move(launch), /*may_signal=*/true, result)) {
    for (const auto& [coverage, nodes] : plan->coverage) coverage.Count(nodes);
  }
  return result;
}

LaunchListener UnhookedLaunchListener() { return {BeforeUnhookedLaunch, AfterUnhookedLaunch}; }

}  // namespace cudaguard
