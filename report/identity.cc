#include "report/identity.h"

#include <xxhash.h>

#include <algorithm>
#include <span>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "report/user_frame.h"

namespace cudaguard {
namespace {

constexpr size_t kFingerprintFrames = 3;

bool ContainsAny(absl::string_view text, std::initializer_list<absl::string_view> parts) {
  return std::any_of(parts.begin(), parts.end(),
                     [&](auto part) { return absl::StrContains(text, part); });
}

// The C library's and the interpreter's frames differ between machines, and even between two runs
// of one Python line.
bool IsScaffolding(const Frame& frame) {
  const absl::string_view module = BaseName(frame.module);
  return frame.offset != 0 &&
         (absl::StartsWith(module, "libc.so") || absl::StartsWith(module, "libpthread.so") ||
          absl::StartsWith(module, "libpython") || absl::StartsWith(module, "python"));
}

// From `first` outward, as far as `main`.
std::vector<const Frame*> FramesFrom(const Frame* first, const Stack& stack) {
  std::vector<const Frame*> frames;
  if (first == nullptr) return frames;
  for (const Frame& frame : std::span(first, stack.data() + stack.size())) {
    if (frame.function == kHandOverFrame) break;
    if (!IsScaffolding(frame)) frames.push_back(&frame);
    if (frame.function == "main") break;
  }
  return frames;
}

std::string PlaceKey(const Frame& frame) {
  if (frame.line > 0)
    return absl::StrCat(BaseName(frame.file), ":", frame.line, ":", frame.function, "\n");
  return absl::StrCat(BaseName(frame.module), "+", frame.offset, ":", frame.function, "\n");
}

std::string CallKey(const Finding& finding) {
  return absl::StrCat(NameOf(finding.kind), "\n", NameOf(finding.severity), "\n", finding.api, "\n",
                      finding.operand, "\n", finding.kernel ? StableName(finding.kernel->name) : "",
                      "\n");
}

std::string Digest(const std::string& key) {
  return absl::StrCat(absl::Hex(XXH64(key.data(), key.size(), 0), absl::kZeroPad16));
}

}  // namespace

bool IsInstalled(const Frame& frame) {
  // A wheel's library may name the source files of the machine that built it.
  if (ContainsAny(frame.module, {"/site-packages/", "/dist-packages/", "/pycuda/_driver."}))
    return true;
  return IsScaffolding(frame) || ContainsAny(frame.file.empty() ? frame.module : frame.file,
                                             {"/site-packages/", "/dist-packages/", "/lib/python3",
                                              "/usr/include/", "/usr/lib/", "/include/c++/",
                                              "/usr/local/cuda", "-linux/include/", "tmpxft_"});
}

const Frame* ProgramFrame(const Stack& stack) {
  if (stack.empty()) return nullptr;
  const auto end = std::ranges::find(stack, kHandOverFrame, &Frame::function);
  const auto own = std::find_if_not(stack.begin(), end, IsInstalled);
  return own != end ? &*own : stack.data();
}

const Stack& GuiltyStack(const Finding& finding) {
  return finding.stack.empty() && finding.allocation ? finding.allocation->stack : finding.stack;
}

const Frame* GuiltyFrame(const Finding& finding) { return ProgramFrame(GuiltyStack(finding)); }

std::string SiteOf(const Finding& finding) {
  std::string key = CallKey(finding);
  const bool in_python = std::ranges::any_of(finding.stack, IsPythonFrame);
  const auto add_stack = [&](const Stack& stack) {
    for (const Frame* frame : FramesFrom(in_python ? UserFrame(stack) : stack.data(), stack))
      key += PlaceKey(*frame);
  };
  const auto add_kernel = [&](const std::optional<KernelInfo>& kernel) {
    if (!kernel) return;
    absl::StrAppend(&key, BaseName(kernel->file), ":", kernel->line, "\n");
    // A race in a header's code shows at many of its lines.
    if (finding.other) return;
    for (const Frame& frame : kernel->device_stack) absl::StrAppend(&key, frame.line, "\n");
  };
  add_stack(finding.stack);
  add_kernel(finding.kernel);
  if (finding.other) {
    add_stack(finding.other->stack);
    add_kernel(finding.other->kernel);
  }
  // One line can overrun two buffers, and each may need its own fix. But an autotuner runs a kernel
  // on copies of its arguments.
  if (finding.allocation && !finding.allocation->stack.empty() &&
      !(in_python && !finding.operand.empty())) {
    key += PlaceKey(*ProgramFrame(finding.allocation->stack));
  }
  return Digest(key);
}

std::string FingerprintOf(const Finding& finding) {
  std::string key = CallKey(finding);
  std::vector<const Frame*> frames = FramesFrom(GuiltyFrame(finding), GuiltyStack(finding));
  frames.resize(std::min(frames.size(), kFingerprintFrames));
  if (!frames.empty()) absl::StrAppend(&key, BaseName(frames[0]->file), "\n");
  for (const Frame* frame : frames) {
    const absl::string_view module = BaseName(frame->module);
    absl::StrAppend(&key,
                    frame->function.empty() ? module.substr(0, module.find(".so"))
                                            : StableName(frame->function),
                    "\n");
  }
  return Digest(key);
}

std::string StableName(absl::string_view name) {
  std::string stable(name.substr(0, name.find(" [clone ")));
  // Each is followed by a hash of the file, or by a number that counts from its top.
  for (const absl::string_view marker :
       {"_GLOBAL__N_", "_INTERNAL_", ")#", ".constprop.", ".isra.", ".part."}) {
    for (size_t at = 0; (at = stable.find(marker.data(), at)) != stable.npos;) {
      at += marker.size();
      const auto rest = stable.begin() + static_cast<ptrdiff_t>(at);
      stable.erase(rest, std::find_if_not(rest, stable.end(), [](char c) {
                     return absl::ascii_isalnum(c) || c == '_';
                   }));
    }
  }
  return stable;
}

}  // namespace cudaguard
