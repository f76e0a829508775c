#include "calls/graph_uses.h"

#include "absl/hash/hash.h"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "calls/races/race_report.h"
#include "calls/races/stream_races.h"
#include "kernels/modules/kernel_registry.h"
#include "report/reporter.h"
#include "shadow/shadow_table.h"
#include "stacks/stack_depot.h"

namespace cudaguard {
namespace {

Outcome ReportFreed(const PastUse& use, const Work& replay) {
  return Report({Kind::kUseAfterFree, replay.stack, use.identity}, [&] {
    Finding finding = DescribeUse(use, {});
    const bool is_tensor =
        finding.allocation && absl::StartsWith(finding.allocation->api, "PyTorch");
    finding.kind = Kind::kUseAfterFree;
    finding.message = absl::StrFormat(
        "a graph's %s uses a %d-byte %s that was freed after the graph was made",
        SubjectOf(use, finding), use.end - use.begin, is_tensor ? "tensor" : "allocation");
    finding.related_stacks = {{"it was put into the graph at", std::move(finding.stack)}};
    CallSite call = Symbolize(replay.stack);
    finding.api = call.ApiOr(replay.api);
    finding.stack = std::move(call.stack);
    finding.thread = replay.thread;
    finding.hints.emplace_back(
        is_tensor ? "a graph keeps the addresses it was captured with. Keep the tensor, and put "
                    "new values into it with copy_()."
                  : "A graph keeps the addresses it was made with: update it or capture it again.");
    return finding;
  });
}

}  // namespace

void GraphUses::Add(const Work& node) {
  may_tell_host |= MayTellHost(node);
  // What it writes on the host may be a later copy's source.
  may_wait_unseen |= may_tell_host || (node.known != nullptr && MayWaitUnseen(node));
  for (const Use& use : node.library_call != nullptr ? node.library_call->uses : node.uses) {
    if (use.traits == 0 || !use.StartsInside() || use.place.freed || use.place.of_library ||
        use.place.kind == MemoryKind::kGraph || !known_.insert({use.address, use.traits}).second)
      continue;
    PastUse& added = uses_.emplace_back(PastUse::Of(node, use));
    if (added.kernel != nullptr) added.evidence = Evidence::kSomewhere;
    may_be_freed_.push_back(use.place.stays_with_graphs || use.place.is_on_host());
  }
}

bool GraphUses::Check(const Work& replay, const StreamHandle& stream) const {
  std::vector<Use> now(uses_.size());
  for (size_t i = 0; i < now.size(); ++i) now[i].address = uses_[i].address;
  Shadow().Locate(now);
  const bool checks_order = FollowsStreamRaces(stream);
  std::vector<PastUse> live;
  bool may_go_ahead = true;
  for (size_t i = 0; i < now.size(); ++i) {
    const PastUse& use = uses_[i];
    const Place& place = now[i].place;
    if (place.identity == use.identity && !place.freed) {
      if (!checks_order) continue;
      PastUse& replayed = live.emplace_back(use);
      replayed.stream = replay.stream;
      replayed.stack = replay.stack;
      replayed.thread = replay.thread;
    } else if (use.in_block && !may_be_freed_[i]) {
      ReportFreed(use, replay);
    } else if (place.freed && !place.in_block && use.kernel != nullptr &&
               use.kernel->layout->patches) {
      // Other nodes have checks of their own for this. A patched one would fault.
      may_go_ahead &= ReportFreed(use, replay) == Outcome::kSuppressed;
    }
  }
  if (checks_order && may_go_ahead) CheckOrder(live, stream);
  return may_go_ahead;
}

}  // namespace cudaguard
