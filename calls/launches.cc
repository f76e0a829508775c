#include "calls/launches.h"

#include <cstdlib>

#include "allocator/canaries.h"
#include "base/driver/driver.h"
#include "base/options.h"
#include "base/per_thread.h"
#include "base/thread_id.h"
#include "calls/graphs.h"
#include "calls/kernel_work.h"
#include "calls/races/stream_races.h"
#include "calls/stream_ordered.h"
#include "calls/synchronization.h"
#include "kernels/mailboxes.h"
#include "report/trace.h"
#include "shadow/shadow_table.h"
#include "timeline/captures.h"
#include "timeline/streams.h"

namespace cudaguard {
namespace {

bool LaunchesBlock() {
  static const bool blocking = [] {
    const char* value = std::getenv("CUDA_LAUNCH_BLOCKING");
    return value != nullptr && value[0] == '1';
  }();
  return blocking;
}

void Trace(const Work& launch) {
  TraceLaunch({.kernel = launch.nodes ? "graph" : Demangle(*launch.kernel),
               .grid = launch.shape.grid,
               .block = launch.shape.block,
               .stream = reinterpret_cast<uint64_t>(launch.stream),
               .api = launch.api});
}

// Returns the launch's place in its timeline.
uint64_t Begin(const StreamHandle& stream, const Work& launch, bool may_overlap) {
  if (auto* mailbox = stream.state->FindPart<MailboxReader>()) mailbox->Collect();
  if (!launch.instrumented()) AllCanaries().PaintNew();
  if (IsTracing()) Trace(launch);
  return stream.state->Part<Timeline>().BeginLaunch(stream, launch, may_overlap);
}

// Returns whether the launch ran or will.
bool End(const StreamHandle& stream, const Work& launch, uint64_t index, bool may_signal,
         CUresult result) {
  // A blocking launch returns its own fault.
  if (result != CUDA_SUCCESS && !(LaunchesBlock() && IsDeviceFault(result))) return false;
  const StreamPoint point = stream.state->Part<Timeline>().EndLaunch(stream, launch, index);
  NoteStreamOrderedUses(launch, *stream.state, point);
  if (may_signal) IssueSignal(stream.stream);
  if (result == CUDA_SUCCESS && (GetOptions().sync_launches || LaunchesBlock())) {
    // The program meets a fault where it would have, at its own next call.
    NoteResult(WaitForStream(stream.stream), "the wait after it");
  }
  return true;
}

// Lasts from CUPTI's first callback for a launch to its second.
struct UnhookedLaunch {
  explicit UnhookedLaunch(const LaunchCall& call)
      : stream(call.stream),
        kernel(call, *stream.state, &stream, /*hooked=*/false),
        index(Begin(stream, kernel.work(), call.may_overlap)) {}

  const StreamHandle stream;
  const KernelWork kernel;
  const uint64_t index;
};

void BeforeUnhookedLaunch(const LaunchCall& call) {
  auto& launch = PerThread<std::optional<UnhookedLaunch>>();
  launch.reset();
  if (call.function != nullptr && !IsCapturing(call.stream)) launch.emplace(call);
}

void AfterUnhookedLaunch(CUresult result) {
  auto& launch = PerThread<std::optional<UnhookedLaunch>>();
  if (launch && End(launch->stream, launch->kernel.work(), launch->index, false, result)) {
    launch->kernel.coverage().Count();
  }
  launch.reset();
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
  const StreamHandle stream(call.stream);
  KernelWork kernel(call, *stream.state, &stream, /*hooked=*/true);
  const uint64_t index = Begin(stream, kernel.work(), call.may_overlap);
  const CUresult result = forward(kernel.parameters(), kernel.extra());
  if (End(stream, kernel.work(), index, call.records_event || MayTellHost(kernel.work()), result))
    kernel.coverage().Count();
  return result;
}

CUresult Replay(CUgraphExec graph, CUstream stream, const char* api,
                absl::FunctionRef<CUresult()> forward) {
  Shadow().CountAllAsWritten();
  const std::shared_ptr<const ReplayPlan> plan = PlanOf(graph);
  if (plan == nullptr || IsCapturing(stream)) return forward();
  Work replay{.api = api,
              .stream = stream,
              .thread = ThreadId(),
              .stack = CaptureStack(),
              .coverage = plan->worst,
              .nodes = plan->kernels};
  if (!CheckReplayedCopies(*plan, api, replay.stack)) return CUDA_ERROR_INVALID_VALUE;
  const StreamHandle handle(stream);
  if (plan->uses.may_wait_unseen) NoteUnseenOrder(stream);
  if (!plan->uses.Check(replay, handle)) return CUDA_ERROR_INVALID_VALUE;
  const Sequence sequence = NextSequence();
  if (replay.instrumented()) replay.sequence = sequence;
  BeforeReplay(plan->checks, stream, sequence, replay.stack);
  const uint64_t index = Begin(handle, replay, false);
  const CUresult result = forward();
  if (End(handle, replay, index, plan->uses.may_tell_host, result)) {
    for (const auto& [coverage, nodes] : plan->coverage) coverage.Count(nodes);
  }
  return result;
}

LaunchListener UnhookedLaunchListener() { return {BeforeUnhookedLaunch, AfterUnhookedLaunch}; }

}  // namespace cudaguard
