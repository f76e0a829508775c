#include "kernels/sightings.h"

#include <algorithm>

#include "instrument/device/judge.h"

namespace cudaguard {
namespace {

using instrument::Patches;
using instrument::RootFacts;
using instrument::Scene;
using instrument::Sighting;
using instrument::Space;
using instrument::Verdict;

Scene SceneOf(const Sighting& sighting) {
  return static_cast<Scene>(sighting.site_and_scene & 0xffff);
}

uint64_t Distance(uint64_t address, const RootFacts& root) {
  return address < root.begin ? root.begin - address : address - std::min(address, root.end);
}

// Of the roots that have bounds, the nearest; else null.
const RootFacts* OwnRoot(const Sighting& sighting) {
  const RootFacts* own = nullptr;
  for (const RootFacts& root : sighting.roots) {
    if (root.end != 0 &&
        (own == nullptr || Distance(sighting.address, root) < Distance(sighting.address, *own)))
      own = &root;
  }
  return own;
}

Verdict ByAddress(const Sighting& sighting) {
  switch (SceneOf(sighting)) {
    case Scene::kBeside:
      return Verdict::kOutOfBounds;
    case Scene::kFreed:
      return Verdict::kUseAfterFree;
    case Scene::kNothing:
      return sighting.denied != 0 || sighting.address < 0x10000 ? Verdict::kWildPointer
                                                                : Verdict::kUnknownMemory;
    default:
      return Verdict::kFine;
  }
}

// Whether the root may be the end pointer, or the one-based pointer, of what was accessed.
bool MayBelongToTarget(const Sighting& sighting, const RootFacts& own) {
  if (own.root < own.begin || own.root >= own.end) return SceneOf(sighting) != Scene::kNothing;
  const bool is_unknown = SceneOf(sighting) == Scene::kNewer;
  if (sighting.address < own.begin)
    return own.root == own.begin && (is_unknown || sighting.landed_end == own.root);
  return own.root != own.begin && sighting.landed_begin >= own.end &&
         sighting.landed_begin - own.root <= instrument::kLargestElement;
}

Verdict ByRoot(const Sighting& sighting, const RootFacts& own) {
  const bool in_gap = sighting.landed_begin <= own.begin && own.end <= sighting.landed_end;
  if (SceneOf(sighting) < Scene::kLive || in_gap) return Verdict::kOutOfBounds;
  if (own.lacks_redzones != 0 && Distance(sighting.address, own) < instrument::kNeighbourDistance)
    return Verdict::kNeighbour;
  return SceneOf(sighting) == Scene::kEdge ? Verdict::kEdgeOfOtherAllocation
                                           : Verdict::kOtherAllocation;
}

}  // namespace

const Patches::Site* FindSite(const Patches& patches, const Sighting& sighting) {
  const uint32_t id = sighting.site_and_scene >> 16;
  const auto site = std::ranges::lower_bound(patches.sites, id, {}, &Patches::Site::id);
  return site != patches.sites.end() && site->id == id ? &*site : nullptr;
}

instrument::Record JudgeSighting(const Sighting& sighting, const Patches& patches,
                                 const Patches::Site& site) {
  instrument::Record record{.verdict = ByAddress(sighting),
                            .site = static_cast<uint32_t>(&site - patches.sites.data()),
                            .tag = sighting.tag,
                            .sequence = sighting.sequence,
                            .address = sighting.address,
                            .bounds = {sighting.landed_begin, sighting.landed_end},
                            .landed = {sighting.landed_begin, sighting.landed_end},
                            .size = site.size,
                            .denied = sighting.denied,
                            .tally = instrument::kNoSite};
  std::ranges::copy(sighting.block, record.block);
  std::ranges::copy(sighting.thread, record.thread);
  if (site.is_call) {
    record.verdict = Verdict::kFine;
    record.size = 0;
    return record;
  }
  if (site.space == Space::kShared) {
    record.verdict = Verdict::kSharedOutOfBounds;
    record.bounds = {patches.shared_start, sighting.limit};
    record.dynamic_shared_bytes = sighting.limit - patches.shared_bytes;
    return record;
  }
  if (site.is_tensor_copy) {
    record.root = sighting.address;
    record.address = sighting.limit - 1;
    record.size = 1;
    return record;
  }
  const RootFacts* own = OwnRoot(sighting);
  // A root that is freed has no bounds, and a generic address may be on the chip.
  const bool has_freed_root = SceneOf(sighting) == Scene::kFreed &&
                              std::ranges::any_of(sighting.roots, [&](const RootFacts& root) {
                                return root.end == 0 && root.root >= sighting.landed_begin &&
                                       root.root < sighting.landed_end;
                              });
  const bool may_be_on_chip =
      site.space == Space::kGeneric && record.verdict == Verdict::kUnknownMemory;
  if (own == nullptr || has_freed_root || may_be_on_chip ||
      record.verdict == Verdict::kWildPointer || MayBelongToTarget(sighting, *own))
    return record;
  record.verdict = ByRoot(sighting, *own);
  record.root = own->root;
  record.bounds = {own->begin, own->end};
  record.tally = site.first_root + static_cast<uint32_t>(own - sighting.roots);
  return record;
}

}  // namespace cudaguard
