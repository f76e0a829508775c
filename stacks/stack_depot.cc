#include "stacks/stack_depot.h"

#define UNW_LOCAL_ONLY
#include <libunwind.h>
#include <sys/prctl.h>
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <deque>
#include <mutex>
#include <span>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/functional/function_ref.h"
#include "absl/strings/match.h"
#include "base/immortal.h"
#include "base/loader.h"
#include "base/mutex.h"
#include "base/per_thread.h"
#include "stacks/known_stacks.h"
#include "stacks/module_map.h"
#include "stacks/python_stack.h"
#include "stacks/stack_folding.h"
#include "stacks/symbolizer.h"

namespace cudaguard {
namespace {

constexpr int kMostNativeFrames = 128;
constexpr int kIdBits = 24;

struct StoredStack {
  std::vector<CodePlace> native;
  std::vector<PythonFrame> python;
  StackId on_behalf_of = kNoStack;
};

template <typename T>
uint64_t HashOf(std::span<T> items, uint64_t seed) {
  return XXH3_64bits_withSeed(items.data(), items.size_bytes(), seed);
}

class Depot {
 public:
  StackId Intern(StoredStack stack) {
    const uint64_t hash =
        HashOf(std::span(stack.native), HashOf(std::span(stack.python), stack.on_behalf_of));
    const std::lock_guard lock(mutex_);
    if (const auto known = ids_.find(hash); known != ids_.end()) return known->second;
    if (bytes_ > kMostBytes) return kNoStack;
    bytes_ +=
        sizeof(stack) + std::span(stack.native).size_bytes() + std::span(stack.python).size_bytes();
    stacks_.push_back(std::move(stack));
    return ids_[hash] = static_cast<StackId>(stacks_.size() - 1);
  }

  StoredStack Get(StackId id) {
    const std::lock_guard lock(mutex_);
    return stacks_[id];
  }

 private:
  // Only recursion that keeps taking new paths gets this far.
  static constexpr size_t kMostBytes = size_t{256} << 20;
  static_assert(kMostBytes / sizeof(StoredStack) < size_t{1} << kIdBits);

  Mutex mutex_{LockRank::kStackDepot};
  std::deque<StoredStack> stacks_{1};  // By id.
  absl::btree_map<uint64_t, StackId> ids_;
  size_t bytes_ = 0;
};

// Answers for stacks seen before without a lock. An entry is the top of the raw addresses' hash,
// then the id.
constinit std::array<std::atomic<uint64_t>, 1 << 16> recent_stacks{};

Stack NameFrames(std::span<const CodePlace> places) {
  struct Shared {
    Mutex mutex{LockRank::kSymbolizer};
    Symbolizer symbolizer = Symbolizer();
  };
  auto& [mutex, symbolizer] = Immortal<Shared>();
  const std::lock_guard lock(mutex);
  Stack stack;
  for (const CodePlace place : places) {
    const Frame frame = UnnamedFrame(place);
    const Stack& named = IsOwnFrame(frame) ? Stack{frame} : symbolizer.Resolve(frame);
    stack.insert(stack.end(), named.begin(), named.end());
  }
  return stack;
}

// The count of open BackwardScopes, over the sum of their stacks.
constinit std::atomic<uint64_t> backward_calls = 0;
constexpr uint64_t kOneCall = uint64_t{1} << 40;

bool IsAutogradThread() {
  thread_local const bool is_one = [] {
    char name[16] = "";
    prctl(PR_GET_NAME, name);
    return absl::StartsWith(name, "pt_autograd");
  }();
  return is_one;
}

StackId StackWorkedFor() {
  const uint64_t calls = backward_calls.load(std::memory_order_relaxed);
  return calls / kOneCall == 1 && IsAutogradThread() ? calls % kOneCall : kNoStack;
}

std::span<void*> CallersOf(std::span<void*> frames) {
  return frames.subspan(frames.empty() ? 0 : 1);
}

// Each thread keeps its answers, under the address `question`.
bool HasModule(StackId id, const char* question,
               absl::FunctionRef<bool(const std::string&)> wanted) {
  using Answers = VersionedCache<std::pair<StackId, const char*>, bool>;
  return PerThread<Answers>().Get(/*version=*/0, {id, question}, [&] {
    return std::ranges::any_of(Immortal<Depot>().Get(id).native,
                               [&](CodePlace place) { return wanted(UnnamedFrame(place).module); });
  });
}

}  // namespace

[[gnu::noinline]] StackId CaptureStack() {
  const int program_errno = errno;
  std::array<void*, kMostNativeFrames + 1> buffer;
  std::span<void*> callers;
  auto& known = PerThread<KnownStacks>();
  // The return address lies just above the saved frame pointer.
  void* const* innermost = static_cast<void* const*>(__builtin_frame_address(0)) + 1;
  std::optional<uint64_t> native = known.Find(innermost);
  if (!native) {
    callers = CallersOf(std::span(buffer).first(unw_backtrace(buffer.data(), buffer.size())));
    known.Learn(innermost, callers, native.emplace(HashOf(callers, 0)));
  }
  const StackId worked_for = StackWorkedFor();
  const uint64_t parts[] = {*native, HashPythonStack(CountModules()), worked_for};
  const uint64_t hash = HashOf(std::span<const uint64_t>(parts), 0);
  std::atomic<uint64_t>& recent = recent_stacks[hash % recent_stacks.size()];
  uint64_t entry = recent.load(std::memory_order_acquire);
  if (entry >> kIdBits != hash >> kIdBits) {
    if (callers.empty())
      callers = CallersOf(std::span(buffer).first(unw_backtrace(buffer.data(), buffer.size())));
    entry = hash >> kIdBits << kIdBits |
            Immortal<Depot>().Intern({LocateCode(callers), CopyPythonStack(), worked_for});
    recent.store(entry, std::memory_order_release);
  }
  errno = program_errno;
  return entry % (1 << kIdBits);
}

// A nested backward pass is part of the outer one.
BackwardScope::BackwardScope() : stack_(IsAutogradThread() ? kNoStack : CaptureStack()) {
  if (stack_ != kNoStack) backward_calls += kOneCall + stack_;
}

BackwardScope::~BackwardScope() {
  if (stack_ != kNoStack) backward_calls -= kOneCall + stack_;
}

CallSite Symbolize(StackId id) {
  const StoredStack stack = Immortal<Depot>().Get(id);
  CallSite site = FoldStack(WeavePythonFrames(NameFrames(stack.native), stack.python));
  if (stack.on_behalf_of == kNoStack) return site;
  site.stack.push_back({.function = std::string(kHandOverFrame)});
  std::ranges::move(Symbolize(stack.on_behalf_of).stack, std::back_inserter(site.stack));
  return site;
}

bool PassesThroughNvidiaLibrary(StackId id) { return HasModule(id, nullptr, IsNvidiaLibrary); }

bool PassesThrough(StackId id, const char* name) {
  return HasModule(id, name,
                   [&](const std::string& path) { return absl::StrContains(path, name); });
}

}  // namespace cudaguard
