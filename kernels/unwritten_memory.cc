#include "kernels/unwritten_memory.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <vector>

#include "absl/hash/hash.h"
#include "absl/strings/str_format.h"
#include "base/driver/side_channel.h"
#include "base/loader.h"
#include "base/options.h"
#include "kernels/modules/kernel_registry.h"
#include "kernels/scratch_slots.h"
#include "shadow/shadow_table.h"
#include "timeline/streams.h"

namespace cudaguard {
namespace {

// Every access to what a bitmap covers takes the slow path, so it covers little. In a loop,
// one thread may make them all in turn.
constexpr uint64_t kWindowBytes = 32 << 10, kWindowBytesInLoop = 2 << 10;
constexpr uint32_t kBitmapBytes = kWindowBytes / 8 + 64;
using Bitmaps = ScratchSlots<kBitmapBytes, 256>;

constexpr uint64_t kFewThreads = 1024;

std::atomic<bool> any_stray_access = false;

// Whether all that it writes is among its uses.
bool WritesOnlyArguments(const Work& launch) {
  if (launch.library_call != nullptr) return launch.library_call->touches_only_uses;
  const instrument::KernelLayout* layout = launch.known != nullptr ? launch.known->layout : nullptr;
  return launch.instrumented() && layout != nullptr && layout->unchecked_instructions == 0 &&
         (layout->other_traits & instrument::kAnyWrite) == 0;
}

// A short write leaves the end out, while an update starts at the beginning.
Unwritten WindowOf(Unwritten unwritten, bool from_start, uint8_t traits) {
  const uint64_t bytes = (traits & instrument::kInLoop) != 0 ? kWindowBytesInLoop : kWindowBytes;
  if (unwritten.end - unwritten.begin <= bytes) return unwritten;
  if (from_start) return {unwritten.begin, unwritten.begin + bytes};
  return {unwritten.end - bytes, unwritten.end};
}

// Whether the launch that is writing the bitmap ends within a moment. A longer wait could be
// noticed, or never end.
bool DrainsSoon(CUstream stream) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(2);
  const OwnCallScope scope;
  CUresult result = CUDA_ERROR_NOT_READY;
  while (result == CUDA_ERROR_NOT_READY && std::chrono::steady_clock::now() < deadline)
    result = CUDAGUARD_DRIVER(cuStreamQuery)(stream);
  return result == CUDA_SUCCESS;
}

// What the bitmap at `slot` shows to be unwritten at either end of its range, which needs no
// bitmap. With `keeps_holes`, the range as it is if it has other unwritten bytes too.
Unwritten Settle(Unwritten unwritten, uint64_t base, uint64_t slot, bool keeps_holes,
                 CUstream stream, const ContextState& context) {
  std::vector<uint32_t> words(kBitmapBytes / sizeof(uint32_t));
  const Transfer whole{slot, words.data(), kBitmapBytes};
  if (!DrainsSoon(stream) || Download(context.handle(), {&whole, 1}) != CUDA_SUCCESS)
    return keeps_holes ? unwritten : Unwritten();
  const auto is_written = [&](uint64_t offset) {
    return (words[(base + offset) / 32 - (base + unwritten.origin) / 32] >> (base + offset) % 32 &
            1) != 0;
  };
  uint64_t first = unwritten.begin, end = unwritten.end;
  while (first < end && !is_written(first)) ++first;
  while (first < end && !is_written(end - 1)) --end;
  for (uint64_t offset = first; keeps_holes && offset < end; ++offset) {
    if (!is_written(offset)) return unwritten;
  }
  return first - unwritten.begin > unwritten.end - end ? Unwritten{unwritten.begin, first}
                                                       : Unwritten{end, unwritten.end};
}

// Returns what is left of `unwritten`.
Unwritten Watch(const Work& launch, const Use& use, uint8_t traits, Unwritten unwritten,
                ContextState& context, Watches& watches) {
  const bool writes = (traits & instrument::kAnyWrite) != 0;
  const uint64_t base = use.place.begin;
  const auto stream = static_cast<uint32_t>(absl::HashOf(
      launch.stream, launch.stream == CU_STREAM_PER_THREAD ? launch.thread : 0, context.serial()));
  const bool rewrites = (traits & instrument::kRewrites) != 0;
  const auto& [grid, block, shared_bytes] = launch.shape;
  const uint64_t threads = uint64_t{grid[0]} * grid[1] * grid[2] * block[0] * block[1] * block[2];
  // A table that all threads read, or read in a loop, would keep them in the slow path.
  const bool rereads =
      (traits & instrument::kInLoop) != 0 || threads > kFewThreads + use.place.end - base;
  if (unwritten.bitmap != 0 && (rereads || rewrites)) {
    const uint64_t slot =
        unwritten.stream == stream ? context.Part<Bitmaps>().AddressOf(unwritten.bitmap) : 0;
    if (slot == 0) return {};
    unwritten =
        Settle(unwritten, base, slot, threads <= kFewThreads && !rewrites, launch.stream, context);
    if (unwritten.empty()) return {};
  }
  if (rewrites) {
    const Unwritten window = WindowOf(unwritten, unwritten.begin == 0, traits);
    if ((traits & instrument::kComputes) != 0)
      watches.WatchUnwritten(use.place, use.address, {base + window.begin, base + window.end}, 0);
    return {};
  }
  uint64_t bits = 0;
  if (writes || unwritten.bitmap != 0) {
    auto& bitmaps = context.Part<Bitmaps>();
    if (unwritten.bitmap == 0) {
      const bool updates = (traits & instrument::kComputes) != 0 && unwritten.begin == 0;
      unwritten = WindowOf(unwritten, updates, traits);
      unwritten.origin = unwritten.begin;
      unwritten.bitmap = bitmaps.Take(launch.stream);
      unwritten.stream = stream;
    }
    const uint64_t slot = unwritten.stream == stream ? bitmaps.AddressOf(unwritten.bitmap) : 0;
    if (slot == 0) return {};
    bits = slot - (base + unwritten.origin) / 32 * sizeof(uint32_t);
  }
  const bool has_room =
      watches.WatchUnwritten(use.place, use.address, {base + unwritten.begin, base + unwritten.end},
                             bits) >= 0;
  return has_room || !writes ? unwritten : Unwritten();
}

}  // namespace

void FollowKernelWrites(const Work& launch, ContextState& context, bool is_sampled,
                        Watches& watches) {
  if (GetOptions().uninitialized == Sampling::kOff) return;
  if (!WritesOnlyArguments(launch)) return Shadow().CountAllAsWritten();
  for (const Use& use : launch.uses) {
    const Unwritten unwritten = Shadow().UnwrittenOf(use.place);
    const auto is_alike = [&](const Use& other) {
      return other.place.identity == use.place.identity;
    };
    if (unwritten.empty() || &*std::ranges::find_if(launch.uses, is_alike) != &use) continue;
    if (launch.library_call != nullptr) {
      if (std::ranges::none_of(launch.library_call->uses, is_alike))
        Shadow().SetUnwritten(use.place, {});
      continue;
    }
    uint8_t traits = 0;
    for (const Use& other : launch.uses) traits |= is_alike(other) ? other.traits : 0;
    // Reads through another argument would not know of the writes.
    const bool is_blind =
        (traits & instrument::kRewrites) != 0 && std::ranges::count_if(launch.uses, is_alike) > 1;
    const bool writes = (traits & instrument::kAnyWrite) != 0;
    const bool can_watch = is_sampled && !launch.known->layout->patches && !is_blind;
    if (can_watch && (writes || (traits & instrument::kComputes) != 0)) {
      const Unwritten left = Watch(launch, use, traits, unwritten, context, watches);
      if (writes || left.bitmap != unwritten.bitmap) Shadow().SetUnwritten(use.place, left);
    } else if (writes) {
      Shadow().SetUnwritten(use.place, {});
    }
  }
}

void NoteWrites(std::span<const Use> uses) {
  for (const Use& use : uses) {
    if (use.direction != Direction::kWrite || !use.place.tracked()) continue;
    const bool spans_blocks = use.address + use.bytes > use.place.end || !use.place.in_block;
    if (!use.place.unwritten.empty() || (spans_blocks && Shadow().has_blocks()))
      Shadow().NoteWritten(use.address, use.address + use.bytes);
  }
}

void NoteStrayAccess() { any_stray_access.store(true, std::memory_order_relaxed); }

bool MayHaveUnseenWriter() {
  // These give the GPU work by routes of their own.
  static constexpr absl::string_view kWriters[] = {
      "nvoptix", "nvcuvid", "nvidia-encode", "nvidia-fbc", "nvidia-opticalflow", "nvidia-ngx"};
  return any_stray_access || AnyUnseenWait() ||
         std::ranges::any_of(LoadedModules(), [](const std::string& path) {
           return std::ranges::count(kWriters, LibraryName(path)) != 0;
         });
}

void DescribeUnwritten(uint64_t size, Unwritten unwritten, uint64_t element_bytes,
                       Finding& finding) {
  if (unwritten.begin == 0 && unwritten.end == size) {
    return finding.details.push_back(
        {"written", "no copy or memset has written to it since it was allocated"});
  }
  finding.details.push_back(
      {"written", absl::StrFormat("no copy or memset has written bytes %d to %d of its %d",
                                  unwritten.begin, unwritten.end - 1, size)});
  if (unwritten.end == size && unwritten.begin * element_bytes == size) {
    finding.hints.push_back(
        absl::StrFormat("only the first %d bytes were written, which is its count of %d-byte "
                        "elements. A copy or memset takes bytes: %d * %d = %d.",
                        unwritten.begin, element_bytes, unwritten.begin, element_bytes, size));
  }
}

}  // namespace cudaguard
