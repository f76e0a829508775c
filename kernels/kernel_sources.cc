#include "kernels/kernel_sources.h"

#include <map>
#include <mutex>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "base/immortal.h"
#include "base/mutex.h"
#include "report/identity.h"

namespace cudaguard {
namespace {

struct KernelSources {
  Mutex mutex{LockRank::kLeaf};
  std::map<std::string, std::string> by_name;
};

}  // namespace

void KeepKernelSource(const char* name, const char* text) {
  auto& sources = Immortal<KernelSources>();
  const std::lock_guard lock(sources.mutex);
  sources.by_name.try_emplace(name, text);
}

std::string KeptSourceLine(std::string& file, int line) {
  auto& sources = Immortal<KernelSources>();
  const std::lock_guard lock(sources.mutex);
  // The compiler puts its working folder, a temporary one, before the name.
  const auto found = sources.by_name.find(std::string(BaseName(file)));
  if (found == sources.by_name.end()) return "";
  file = found->first;
  const std::vector<absl::string_view> lines = absl::StrSplit(found->second, '\n');
  if (line < 1 || static_cast<size_t>(line) > lines.size()) return "";
  return std::string(absl::StripAsciiWhitespace(lines[line - 1]));
}

}  // namespace cudaguard
