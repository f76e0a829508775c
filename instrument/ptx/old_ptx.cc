#include "instrument/ptx/old_ptx.h"

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"

namespace cudaguard::instrument {
namespace {

// What the slow path needs.
constexpr int kOldestVersion = 83;
constexpr int kOldestTarget = 35;

void Modernise(Statement& statement, int version, Module& module) {
  // Older versions let these modifiers go unsaid.
  if (version < 32 && statement.Is("mad") && absl::StartsWith(statement.type(), "f") &&
      !absl::StrContains(statement.opcode, ".r")) {
    statement.opcode = module.Keep(absl::StrCat("mad.rn", statement.opcode.substr(3)));
  }
  if (version < 63 && statement.Is("wmma") && !statement.Has("aligned")) {
    statement.opcode =
        module.Keep(absl::StrReplaceAll(statement.opcode, {{".sync", ".sync.aligned"}}));
  }
  const bool lacks_mask = (statement.Is("shfl") || statement.Is("vote")) &&
                          !statement.Has("sync") && ArchitectureOf(module) >= 70;
  const bool saturates_floats =
      statement.Is("wmma") && statement.Has("satfinite") && !statement.Has("s32");
  if (lacks_mask || saturates_floats) {
    throw Unsupported(absl::StrCat("it uses ", statement.opcode, ", which PTX no longer has"));
  }
}

}  // namespace

Module Modernised(Module module) {
  if (module.address_size != 64 || ArchitectureOf(module) < 20) {
    throw Unsupported("its PTX is for 32-bit addresses or for sm_1x");
  }
  if (ArchitectureOf(module) < kOldestTarget)
    module.target[0] = module.Keep(absl::StrCat("sm_", kOldestTarget));
  const int version = std::exchange(module.version, std::max(module.version, kOldestVersion));
  for (auto& item : module.items) {
    Function* function = std::get_if<Function>(&item);
    if (function == nullptr || version >= kOldestVersion) continue;
    for (Statement& statement : function->body) Modernise(statement, version, module);
  }
  return module;
}

}  // namespace cudaguard::instrument
