#include "instrument/old_ptx.h"

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace cudaguard::instrument {
namespace {

// What the slow path needs.
constexpr int kOldestVersion = 83;
constexpr int kOldestTarget = 35;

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
    if (function == nullptr || version >= 32) continue;
    // Until then, mad could leave its rounding unsaid.
    for (Statement& statement : function->body) {
      if (!statement.Is("mad") || !absl::StartsWith(statement.type(), "f") ||
          absl::StrContains(statement.opcode, ".r"))
        continue;
      statement.opcode = module.Keep(absl::StrCat("mad.rn", statement.opcode.substr(3)));
    }
  }
  return module;
}

}  // namespace cudaguard::instrument
