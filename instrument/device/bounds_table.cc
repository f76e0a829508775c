// Each layer is a treap: a search tree by address that is a heap by a hash of the address. It stays
// shallow in any order of insertion, and a change rewrites only a few links.
#include "instrument/device/bounds_table.h"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <new>

#include "absl/hash/hash.h"
#include "base/process.h"

namespace cudaguard::instrument {
namespace {

constexpr size_t kMostBytes = size_t{1} << 30;
constexpr size_t kPageBytes = 4096;
// Uploading this much unchanged data costs about as much as one more copy call.
constexpr size_t kMergeDistance = size_t{64} << 10;

size_t Priority(const TableNode& node) { return absl::HashOf(node.region_begin, node.region_end); }

}  // namespace

// Keeps the version odd for its lifetime, so that readers can tell a torn read.
class BoundsTable::Update {
 public:
  explicit Update(BoundsTable& table) : table_(table) { Advance(); }
  ~Update() { Advance(); }

 private:
  void Advance() {
    std::atomic_thread_fence(std::memory_order_release);
    std::atomic_ref(table_.header().version).store(table_.version() + 1, std::memory_order_relaxed);
    std::atomic_thread_fence(std::memory_order_release);
  }

  BoundsTable& table_;
};

BoundsTable::BoundsTable()
    : capacity_bytes_(
          std::clamp(std::bit_floor(AddressSpaceLimit() / 256), kGrowthBytes, kMostBytes)),
      page_versions_(1) {
  void* memory = mmap(nullptr, capacity_bytes_, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  nodes_ = static_cast<TableNode*>(memory);
}

BoundsTable::~BoundsTable() { munmap(nodes_, capacity_bytes_); }

size_t BoundsTable::bytes() const {
  return (used_nodes_ * sizeof(TableNode) + kGrowthBytes - 1) / kGrowthBytes * kGrowthBytes;
}

void BoundsTable::Insert(const Entry& entry) {
  if (entry.region_begin >= entry.region_end) return;
  const Update update(*this);
  const uint32_t index = NewNode();
  if (index == 0) return;
  TableNode& node = nodes_[index];
  node = {
      .region_begin = entry.region_begin,
      .region_end = entry.region_end,
      .mapped_after = static_cast<uint32_t>(std::min<uint64_t>(entry.mapped_after, UINT32_MAX)),
      .mapped_before = static_cast<uint16_t>(std::min<uint64_t>(entry.mapped_before, UINT16_MAX)),
      .mapped_when_freed = entry.mapped_when_freed,
      .begin = entry.begin,
      .end = entry.end,
      .allocated_at = entry.allocated_at,
      .freed_at = entry.freed_at};
  Touch(&node);

  const size_t priority = Priority(node);
  uint32_t* link = &header().roots[static_cast<int>(entry.layer)];
  while (*link != 0 && Priority(nodes_[*link]) > priority) {
    link = &nodes_[*link].children[node.region_begin > nodes_[*link].region_begin];
  }
  // The subtree that the node displaces is split into its two children.
  uint32_t* tails[2] = {&node.children[0], &node.children[1]};
  for (uint32_t rest = *link; rest != 0;) {
    const bool higher = nodes_[rest].region_begin > node.region_begin;
    SetLink(tails[higher], rest);
    tails[higher] = &nodes_[rest].children[!higher];
    rest = *tails[higher];
  }
  for (uint32_t* tail : tails) SetLink(tail, 0);
  SetLink(link, index);
}

void BoundsTable::MarkFreed(Layer layer, uint64_t region_begin, uint64_t freed_at) {
  const uint32_t index = *LinkTo(layer, region_begin);
  if (index == 0) return;
  const Update update(*this);
  nodes_[index].freed_at = freed_at;
  Touch(&nodes_[index]);
}

void BoundsTable::MarkMappedAfter(uint64_t region_begin, uint32_t bytes) {
  const uint32_t index = *LinkTo(Layer::kAllocations, region_begin);
  if (index == 0 || nodes_[index].mapped_after >= bytes) return;
  const Update update(*this);
  nodes_[index].mapped_after = bytes;
  Touch(&nodes_[index]);
}

void BoundsTable::Erase(Layer layer, uint64_t region_begin) {
  uint32_t* link = LinkTo(layer, region_begin);
  const uint32_t index = *link;
  if (index == 0) return;
  const Update update(*this);
  uint32_t sides[2] = {nodes_[index].children[0], nodes_[index].children[1]};
  while (sides[0] != 0 && sides[1] != 0) {
    const bool higher = Priority(nodes_[sides[1]]) > Priority(nodes_[sides[0]]);
    SetLink(link, sides[higher]);
    link = &nodes_[sides[higher]].children[!higher];
    sides[higher] = *link;
  }
  SetLink(link, sides[0] | sides[1]);
  nodes_[index] = {.children = {first_free_, 0}};
  Touch(&nodes_[index]);
  first_free_ = index;
}

bool BoundsTable::WasWrittenOutside(uint64_t region_begin) const {
  const uint32_t index = *LinkTo(Layer::kAllocations, region_begin);
  return index != 0 && std::atomic_ref(nodes_[index].written_outside).load() != 0;
}

std::vector<BoundsTable::ByteRange> BoundsTable::ChangesSince(uint64_t version) const {
  std::vector<ByteRange> ranges;
  if (version == this->version()) return ranges;
  for (size_t page = 0; page < page_versions_.size(); ++page) {
    if (page_versions_[page] <= version) continue;
    const size_t offset = page * kPageBytes;
    if (ranges.empty() || offset - ranges.back().offset - ranges.back().size > kMergeDistance) {
      ranges.push_back({offset, 0});
    }
    ranges.back().size = offset + kPageBytes - ranges.back().offset;
  }
  return ranges;
}

uint32_t* BoundsTable::LinkTo(Layer layer, uint64_t region_begin) const {
  uint32_t* link = &header().roots[static_cast<int>(layer)];
  while (*link != 0 && nodes_[*link].region_begin != region_begin) {
    link = &nodes_[*link].children[region_begin > nodes_[*link].region_begin];
  }
  return link;
}

uint32_t BoundsTable::NewNode() {
  if (const uint32_t index = first_free_; index != 0) {
    first_free_ = nodes_[index].children[0];
    return index;
  }
  if (used_nodes_ == capacity_bytes_ / sizeof(TableNode)) return 0;
  page_versions_.resize(used_nodes_ * sizeof(TableNode) / kPageBytes + 1);
  return used_nodes_++;
}

void BoundsTable::SetLink(uint32_t* link, uint32_t node) {
  if (*link == node) return;
  *link = node;
  Touch(link);
}

void BoundsTable::Touch(const void* field) {
  page_versions_[(static_cast<const std::byte*>(field) - data()) / kPageBytes] = version();
}

}  // namespace cudaguard::instrument
