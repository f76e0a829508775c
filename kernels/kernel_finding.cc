#include "kernels/kernel_finding.h"

#include <algorithm>

#include "absl/hash/hash.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/readable.h"
#include "kernels/context_runtime.h"
#include "kernels/kernel_sources.h"
#include "kernels/modules/kernel_registry.h"
#include "kernels/table_mirror.h"
#include "kernels/tensor_maps.h"
#include "kernels/unwritten_memory.h"
#include "report/identity.h"
#include "report/text.h"
#include "report/user_frame.h"
#include "shadow/range_check.h"
#include "timeline/timeline.h"

namespace cudaguard {
namespace {

using instrument::AccessSite;
using instrument::KernelLayout;
using instrument::Verdict;

Kind KindOf(const FailedAccess& access) {
  switch (access.record.verdict) {
    case Verdict::kUseAfterFree:
      return Kind::kUseAfterFree;
    case Verdict::kSharedOutOfBounds:
      return Kind::kSharedOutOfBounds;
    case Verdict::kLocalOutOfBounds:
      return Kind::kLocalOutOfBounds;
    case Verdict::kMisaligned:
      return Kind::kMisaligned;
    case Verdict::kWildPointer:
      return Kind::kWildPointer;
    case Verdict::kDoubleFree:
      return Kind::kDoubleFree;
    case Verdict::kInvalidFree:
      return Kind::kInvalidFree;
    case Verdict::kUnwritten:
      return Kind::kUninitializedRead;
    default:
      return access.site.writes ? Kind::kOutOfBoundsWrite : Kind::kOutOfBoundsRead;
  }
}

// The device keeps only the power of two above the furthest, so this is a lower bound.
uint64_t OverrunOf(const instrument::Record& record) {
  const auto [begin, end] = record.bounds;
  if (record.verdict == Verdict::kUseAfterFree || record.verdict == Verdict::kUnwritten ||
      begin >= end)
    return 0;
  const uint64_t last = record.address + record.size;
  const uint64_t first =
      std::max(begin - std::min(begin, record.address), last - std::min(last, end));
  return std::max(first, record.reach_bits == 0 ? 0 : (uint64_t{1} << (record.reach_bits - 1)) + 1);
}

KernelInfo KernelAt(const KernelLayout& layout, const AccessSite& site) {
  KernelInfo kernel{.name = Demangle(layout.name)};
  for (const instrument::SourceLocation& location : site.locations) {
    Frame frame{Demangle(location.function), location.file, location.line};
    frame.source = KeptSourceLine(frame.file, frame.line);
    kernel.device_stack.push_back(std::move(frame));
  }
  // An access in atomicAdd or tl.sum is the fault of the line that calls it.
  if (const Frame* own = UserFrame(kernel.device_stack)) {
    kernel.file = own->file;
    kernel.line = own->line;
  }
  return kernel;
}

// Such as "argument 2", counting from 1, or "the pointer at byte 8 of argument 2".
std::string ArgumentAt(const KernelLayout& layout, uint32_t offset) {
  const size_t index = ParameterIndex(layout.parameters, offset);
  const auto [start, size] = layout.parameters[index];
  return absl::StrCat(
      size > sizeof(uint64_t) ? absl::StrCat("the pointer at byte ", offset - start, " of ") : "",
      "argument ", index + 1);
}

AccessSite PatchedSite(const instrument::Record& record, const LaunchSite& launch) {
  const instrument::Patches& patches = *launch.kernel->patches;
  const instrument::Patches::Site& patched = patches.sites.at(record.site);
  AccessSite site{.space = patched.space,
                  .writes = patched.writes,
                  .is_tensor_copy = patched.is_tensor_copy,
                  .dynamic_shared = record.dynamic_shared_bytes != 0};
  if (record.tally != instrument::kNoSite)
    site.root_offset = launch.kernel->root_offsets.at(record.tally);
  const instrument::LineTable& lines = launch.module->machine_lines;
  const uint64_t start = uint64_t{patched.section} << 32;
  const auto after = lines.upper_bound(start + patched.offset);
  if (after != lines.begin() && std::prev(after)->first >= start)
    site.locations = std::prev(after)->second;
  if (site.locations.empty()) site.locations.emplace_back();
  site.locations.back().function = launch.kernel->name;
  return site;
}

class Description {
 public:
  explicit Description(const FailedAccess& access)
      : access_(access),
        record_(access.record),
        site_(access.site),
        offset_(static_cast<int64_t>(record_.address - record_.bounds.begin)),
        extent_(record_.bounds.end - record_.bounds.begin) {}

  Finding Build() && {
    finding_ = DescribeLaunchOf(access_);
    finding_.kind = KindOf(access_);
    finding_.access = {record_.address, record_.size, HasBounds() ? offset_ : 0};
    if (site_.is_tensor_copy) {
      AddDetail("access",
                absl::StrFormat("a tensor copy whose box ends at %#x", record_.address + 1));
      BlameTensorMap(record_.root, finding_);
    } else if (!Frees()) {
      AddDetail("access", absl::StrFormat("%s of %s at %#x", Writes() ? "write" : "read",
                                          Counted(record_.size, "byte"), record_.address));
    }
    if (site_.root_offset) {
      finding_.operand = ArgumentAt(*access_.launch.kernel, *site_.root_offset);
      AddDetail("pointer", absl::StrFormat("%s = %#x", finding_.operand, record_.root));
    }
    if (HasBounds()) AddAllocation();
    finding_.message = absl::StrCat(NameWithoutSignature(access_.launch.kernel->name),
                                    Frees()    ? " frees "
                                    : Writes() ? " writes "
                                               : " reads ",
                                    Explain());
    const std::optional<Work> work = access_.context.Part<Timeline>().Recall(record_.sequence);
    if (work && work->library_call != nullptr) NameOperand(*work->library_call);
    const std::optional<instrument::Patches>& patches = access_.launch.kernel->patches;
    if (finding_.kernel->line == 0 && patches) {
      AddDetail("code", absl::StrFormat("the instruction at offset %#x of the kernel",
                                        patches->sites[record_.site].offset));
    } else if (finding_.kernel->line == 0) {
      Hint("Build with -lineinfo to see the line in the kernel.");
    }
    return std::move(finding_);
  }

 private:
  bool Writes() const { return site_.writes && record_.verdict != Verdict::kUnwritten; }
  bool Frees() const {
    return record_.verdict == Verdict::kDoubleFree || record_.verdict == Verdict::kInvalidFree;
  }
  bool HasBounds() const { return record_.bounds.begin > 1 || extent_ != 0 || IsOnChip(); }
  bool IsOnChip() const {
    return record_.verdict == Verdict::kSharedOutOfBounds ||
           record_.verdict == Verdict::kLocalOutOfBounds;
  }
  void AddDetail(const char* label, std::string text) {
    finding_.details.push_back({label, std::move(text)});
  }
  void Hint(std::string text) { finding_.hints.push_back(std::move(text)); }

  void NameOperand(const LibraryCall& call) {
    finding_.api = call.api;
    for (const Use& use : call.uses) {
      if (use.place.begin != record_.bounds.begin || use.name == nullptr) continue;
      finding_.operand = use.name;
      AddDetail("operand", absl::StrFormat("%s = %#x, of which %s needs %s", use.name, use.address,
                                           call.api, Counted(use.bytes, "byte")));
      break;
    }
    if (!call.operands_valid) return;
    finding_.blame = Blame::kLibrary;
    finding_.details.push_back(
        {"library", absl::StrCat(call.library, "; every operand was inside its allocation")});
  }

  void AddAllocation() {
    if (IsOnChip() || !site_.variable.empty()) return;
    std::optional<Allocation> allocation =
        Mirror().Recall(record_.bounds.begin, record_.bounds.end, record_.sequence);
    if (!allocation) {
      finding_.allocation = {.address = record_.bounds.begin, .size = extent_};
      if (!Shadow().FindOuter(record_.bounds.begin) &&
          access_.context.Part<ContextRuntime>().has_heap())
        finding_.allocation->api = "malloc or new in a kernel";
      return;
    }
    // A free that came after the launch has nothing to do with it.
    if (record_.verdict != Verdict::kUseAfterFree) {
      allocation->freed_at = 0;
      allocation->free_stack = kNoStack;
    }
    finding_.allocation = Describe(*allocation);
  }

  // The rest of the message, after "KERNEL reads ".
  std::string Explain() {
    switch (record_.verdict) {
      case Verdict::kUseAfterFree:
        if (access_.launch.node_stack) {
          Hint("A graph keeps the addresses it was made with: update it or capture it again.");
        }
        return absl::StrCat("freed memory, at offset ", offset_, " of ", Target());
      case Verdict::kUnwritten:
        DescribeUnwritten(extent_,
                          {record_.landed.begin - record_.bounds.begin,
                           record_.landed.end - record_.bounds.begin},
                          record_.size, finding_);
        return absl::StrCat("memory that nothing has written, at offset ", offset_, " of ",
                            Target());
      case Verdict::kDoubleFree:
        return absl::StrCat(Target(), " a second time");
      case Verdict::kInvalidFree:
        return absl::StrCat("a pointer to offset ", offset_, " of ", Target());
      case Verdict::kMisaligned:
        return ExplainMisalignment();
      case Verdict::kWildPointer:
        return ExplainWildPointer();
      case Verdict::kNeighbour:
      case Verdict::kOtherAllocation:
      case Verdict::kEdgeOfOtherAllocation:
        AddDetail("landed",
                  absl::StrFormat("in the live %d-byte allocation at %#x",
                                  record_.landed.end - record_.landed.begin, record_.landed.begin));
        return ExplainOverrun();
      default:
        return ExplainOverrun();
    }
  }

  std::string Target() const {
    const std::string name = ArrayName(site_);
    std::string what = name.empty() ? "allocation" : "array " + name;
    if (record_.verdict == Verdict::kLocalOutOfBounds) what = "local array or stack frame";
    if (record_.verdict == Verdict::kSharedOutOfBounds) {
      what = name.empty() ? "shared memory of the block"
                          : absl::StrCat(site_.dynamic_shared ? "dynamic " : "", "shared ", what);
    }
    return absl::StrCat("the ", extent_, "-byte ", what);
  }

  std::string ExplainOverrun() {
    AddDetail("offset", absl::StrFormat("address - start = %#x - %#x = %d bytes", record_.address,
                                        record_.bounds.begin, offset_));
    if (offset_ < 0) {
      return absl::StrCat(Counted(-static_cast<uint64_t>(offset_), "byte"), " before the start of ",
                          Target());
    }
    const uint64_t reach = static_cast<uint64_t>(offset_) + record_.size;
    AddDetail("overrun", absl::StrFormat("offset + access size - size = %d + %d - %d = %d bytes",
                                         offset_, record_.size, extent_, reach - extent_));
    if (site_.dynamic_shared) HintAtDynamicSize(reach);
    return absl::StrCat(Counted(reach - extent_, "byte"), " past the end of ", Target());
  }

  void HintAtDynamicSize(uint64_t reach) {
    const uint64_t given = record_.dynamic_shared_bytes;
    if (given == 0) {
      Hint("The launch gives no dynamic shared memory: pass its size in bytes.");
    } else if (record_.size > 1 && reach <= given * record_.size) {
      Hint(absl::StrFormat(
          "If %d is a count of %d-byte elements, the launch needs it in bytes: %d * %d = %d.",
          given, record_.size, given, record_.size, given * record_.size));
    }
  }

  std::string ExplainMisalignment() {
    // Bulk copies and matrix loads span more than they are aligned to.
    const uint64_t alignment = uint64_t{1} << __builtin_ctzll(record_.address | uint64_t{1} << 63);
    return absl::StrFormat("%s at %#x, which is aligned to only %s", Counted(record_.size, "byte"),
                           record_.address, Counted(alignment, "byte"));
  }

  std::string ExplainWildPointer() {
    if (record_.stopped != 0) AddDetail("effect", "the device faulted; CUDA is unusable from here");
    if (record_.address < kNullPageBytes || (site_.root_offset && record_.root == 0)) {
      return absl::StrFormat("through a null pointer, at %#x", record_.address);
    }
    if (IsReadable(reinterpret_cast<void*>(record_.address), 1).value_or(false)) {
      Hint("Pass a copy in device memory, or use managed or pinned memory.");
      return absl::StrFormat("host memory that the device cannot reach, at %#x", record_.address);
    }
    return absl::StrFormat("%#x, which is in no allocation", record_.address);
  }

  const FailedAccess& access_;
  const instrument::Record& record_;
  const AccessSite& site_;
  const int64_t offset_;
  const uint64_t extent_;
  Finding finding_;
};

}  // namespace

std::optional<FailedAccess> Interpret(const instrument::Record& record, ContextState& context) {
  const std::optional<LaunchSite> launch = LaunchSiteOf(record.tag);
  if (!launch) return std::nullopt;
  if (launch->kernel->patches)
    return FailedAccess{record, *launch, PatchedSite(record, *launch), context};
  const std::vector<AccessSite>& sites = SitesOf(*launch->module);
  if (record.site >= sites.size()) return std::nullopt;
  FailedAccess access{record, *launch, sites[record.site], context};
  // A kernel that is launched from the device has the tag of the one that the host launched.
  const auto owner = launch->module->checked.find(access.site.locations.back().function);
  if (owner != launch->module->checked.end()) access.launch.kernel = &owner->second;
  return access;
}

// nvcc mangles a function's static arrays as Function(...)::name, and numbers its stack frames.
std::string ArrayName(const AccessSite& site) {
  if (absl::StartsWith(site.variable, "__local_depot")) return "";
  const std::string name = Demangle(site.variable);
  const size_t scope = name.rfind(")::");
  return scope == std::string::npos ? name : name.substr(scope + 3);
}

KernelInfo KernelAt(const LaunchSite& launch, uint32_t site) {
  if (launch.kernel->patches)
    return KernelAt(*launch.kernel,
                    PatchedSite({.site = site, .tally = instrument::kNoSite}, launch));
  const std::vector<AccessSite>& sites = SitesOf(*launch.module);
  return KernelAt(*launch.kernel, site < sites.size() ? sites[site] : AccessSite());
}

Finding DescribeLaunchOf(const FailedAccess& access) {
  const LaunchSite& launch = access.launch;
  CallSite call = Symbolize(launch.stack);
  Finding finding{.stack = std::move(call.stack),
                  .api = std::move(call.api),
                  .kernel = KernelAt(*launch.kernel, access.site)};
  finding.kernel->block = std::to_array(access.record.block);
  finding.kernel->thread = std::to_array(access.record.thread);
  if (const auto work = access.context.Part<Timeline>().Recall(access.record.sequence)) {
    finding.thread = work->thread;
    if (work->kernel != nullptr && *work->kernel == launch.kernel->name)
      finding.details.push_back(LaunchDetail(work->shape));
  }
  if (launch.node_stack) {
    finding.related_stacks = {
        {"the launch was put into the graph at", Symbolize(*launch.node_stack).stack}};
  }
  return finding;
}

Site SiteOf(const FailedAccess& access) {
  const instrument::Record& record = access.record;
  return {KindOf(access), access.launch.stack,
          absl::HashOf(access.launch.kernel, record.site, record.verdict, record.denied),
          OverrunOf(record), record.denied != 0};
}

Finding Describe(const FailedAccess& access) { return Description(access).Build(); }

std::string DescribeStop(const FailedAccess& access) {
  return absl::StrCat("stopped ", NameWithoutSignature(access.launch.kernel->name),
                      ", which kept failing at one access; CUDA is unusable from here");
}

bool IsRecursive(CUfunction function) {
  const Kernel& kernel = FindKernel(function);
  return kernel.layout != nullptr && kernel.layout->recursive;
}

std::optional<KernelInfo> FirstAccessThrough(const Kernel& kernel, uint32_t offset, bool writes) {
  const KernelLayout* layout = kernel.layout;
  if (layout == nullptr) return std::nullopt;
  const LaunchSite launch{kernel.module, layout};
  const size_t count = layout->patches ? layout->patches->sites.size() : layout->sites.size();
  for (uint32_t i = 0; i < count; ++i) {
    if (layout->patches) {
      const instrument::Patches::Site& site = layout->patches->sites[i];
      const auto roots = std::span(layout->root_offsets)
                             .subspan(site.root_count != 0 ? site.first_root : 0, site.root_count);
      if (site.writes >= writes && std::ranges::count(roots, offset) != 0)
        return KernelAt(launch, i);
    } else if (const AccessSite& site = SitesOf(*kernel.module)[layout->sites[i]];
               site.writes >= writes && site.root_offset == offset) {
      return KernelAt(*layout, site);
    }
  }
  return writes ? FirstAccessThrough(kernel, offset) : std::nullopt;
}

}  // namespace cudaguard
