#include "tests/stand_in/inline_check.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "instrument/device/judge.h"

namespace stand_in {
namespace {

using namespace cudaguard::instrument;

struct HostMemory {
  static uint64_t Read(uint64_t address, bool) { return *reinterpret_cast<uint64_t*>(address); }
};

void Post(Runtime& runtime, Record record) {
  const uint64_t key = uint64_t{record.tag} << 32 | record.site << 8 | uint32_t(record.verdict);
  Tally* const used = runtime.tallies + runtime.records_used;
  Tally* const tally = std::ranges::find(runtime.tallies, used, key, &Tally::key);
  record.tally = tally - runtime.tallies;
  Record& posted = reinterpret_cast<Mailbox*>(runtime.mailbox)->records[record.tally];
  if (tally == used) {
    tally->key = key;
    ++runtime.records_used;
    std::memcpy(&posted.verdict, &record.verdict, sizeof(Record) - offsetof(Record, verdict));
  }
  __atomic_store_n(&posted.count, std::bit_floor(++tally->count), __ATOMIC_RELEASE);
  __atomic_store_n(&posted.ready, 1, __ATOMIC_RELEASE);
}

}  // namespace

bool CheckAccess(const CheckParameter& parameter, uint32_t site, uint64_t root, uint64_t address) {
  const LaunchHeader& header = parameter.header;
  NodeState node{.sequence = header.sequence, .tag = header.tag};
  if (header.node != 0) node = *reinterpret_cast<NodeState*>(header.node);
  const RootBounds own = node.stale ? kUnknownBounds : parameter.bounds;
  if (header.runtime == 0 || (address >= own.begin && address < own.end)) return true;

  auto& runtime = *reinterpret_cast<Runtime*>(header.runtime);
  Inquiry inquiry{.address = address,
                  .end = address + 1,
                  .root = root,
                  .own = own,
                  .table = runtime.table,
                  .sequences = {node.sequence, header.sequence},
                  .table_nodes = static_cast<uint32_t>(runtime.table_bytes / sizeof(TableNode))};
  const Verdict verdict = Judge<HostMemory>(inquiry).Decide();
  if (verdict == Verdict::kFine) return true;
  inquiry.denied = IsDenied(verdict, inquiry.ground, false, node.tag & kAcceptableTag);
  Post(runtime, {.verdict = verdict,
                 .site = site,
                 .tag = static_cast<uint32_t>(node.tag),
                 .sequence = node.sequence,
                 .address = address,
                 .root = root,
                 .bounds = inquiry.blamed,
                 .landed = inquiry.landed,
                 .size = 1,
                 .denied = inquiry.denied,
                 .other_site = kNoSite});
  return !inquiry.denied;
}

}  // namespace stand_in
