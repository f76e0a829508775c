#include "kernels/tensor_maps.h"

#include <map>
#include <mutex>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_format.h"
#include "base/immortal.h"
#include "base/mutex.h"
#include "report/reporter.h"
#include "report/text.h"
#include "shadow/range_check.h"
#include "stacks/stack_depot.h"

namespace cudaguard {
namespace {

constexpr size_t kMostAddresses = 1 << 16;

struct Excess {
  const char* api;
  uint64_t address, bytes;
  RangeVerdict verdict;
  bool is_reported = false;
};

struct Maps {
  Mutex mutex{LockRank::kLeaf};
  std::map<StackId, Excess> first_by_stack;
  absl::flat_hash_map<uint64_t, StackId> stack_by_address;
};

void Warn(StackId stack, const Excess& excess) {
  // The detail keeps it apart from an error of the same call.
  Report({Kind::kOutOfBoundsRead, stack, 1}, [&] {
    Finding finding = DescribeRange(excess.verdict, Direction::kRead, excess.address, excess.bytes,
                                    Symbolize(stack).ApiOr(excess.api), "globalAddress", stack);
    finding.severity = Severity::kWarning;
    finding.message =
        absl::StrFormat("%s makes a tensor map that ends %s past its allocation", finding.api,
                        Counted(OverrunOf(excess.verdict, excess.address, excess.bytes), "byte"));
    finding.hints.emplace_back("this does no harm unless a kernel copies a box from the excess.");
    return finding;
  });
}

}  // namespace

void NoteTensorMap(const char* api, uint64_t address, uint64_t bytes) {
  const RangeVerdict verdict = CheckRange(address, bytes);
  if (verdict.status != RangeStatus::kOverrun || !verdict.allocation.Holds(address, 1)) return;
  const StackId stack = CaptureStack();
  if (PassesThroughNvidiaLibrary(stack)) return;
  auto& maps = Immortal<Maps>();
  const std::lock_guard lock(maps.mutex);
  maps.first_by_stack.try_emplace(stack, Excess{api, address, bytes, verdict});
  if (maps.stack_by_address.size() == kMostAddresses) maps.stack_by_address.clear();
  maps.stack_by_address[address] = stack;
}

void BlameTensorMap(uint64_t address, Finding& finding) {
  auto& maps = Immortal<Maps>();
  std::unique_lock lock(maps.mutex);
  const auto found = maps.stack_by_address.find(address);
  if (found == maps.stack_by_address.end()) return;
  const StackId stack = found->second;
  Excess& excess = maps.first_by_stack.at(stack);
  excess.is_reported = true;
  finding.api = excess.api;
  lock.unlock();
  finding.details.push_back({"map", "overstates the tensor; the stack below is where it was made"});
  finding.related_stacks.push_back(
      {"the kernel was launched at", std::exchange(finding.stack, Symbolize(stack).stack)});
}

void ReportOverstatedMaps() {
  std::vector<std::pair<StackId, Excess>> due;
  {
    auto& maps = Immortal<Maps>();
    const std::lock_guard lock(maps.mutex);
    for (auto& [stack, excess] : maps.first_by_stack) {
      if (!std::exchange(excess.is_reported, true)) due.emplace_back(stack, excess);
    }
  }
  for (const auto& [stack, excess] : due) Warn(stack, excess);
}

}  // namespace cudaguard
