#include "instrument/bounds/slow_path_module.h"

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/immortal.h"
#include "instrument/ptx/effects.h"
#include "instrument/ptx/parser.h"

namespace cudaguard::instrument {
namespace {

constexpr absl::string_view kText =
#include "slow_path.ptx.inc"
    ;

// The registers that hold the generic address of something in the thread's Frame.
std::vector<bool> FindFramePointers(const Function& function) {
  std::vector<bool> found(function.registers.size());
  for (bool changed = true; changed;) {
    changed = false;
    for (const Statement& statement : function.body) {
      bool is_pointer = statement.opcode == "cvta.local.u64";
      if (EffectOf(statement) == Effect::kPure && !statement.Is("setp") && !statement.Is("ld"))
        ForEachUse(statement, [&](Reg reg) { is_pointer |= found[reg]; });
      ForEachDefinition(statement, [&](Reg reg) {
        changed |= is_pointer && !found[reg];
        found[reg] = found[reg] || is_pointer;
      });
    }
  }
  return found;
}

// The Frame is volatile so that nvcc keeps it out of registers, and only generic accesses can be.
// The hardware takes those past its nearest cache, so they become plain local ones here.
void AddressFrameAsLocal(Function& function, Module& module) {
  const std::vector<bool> is_frame = FindFramePointers(function);
  for (Statement& statement : function.body) {
    if (statement.opcode == "cvta.local.u64") statement.opcode = "mov.u64";
    if (!statement.Has("volatile") || statement.Has("global")) continue;
    const Operand& base = statement.operands.at(statement.Is("ld") ? 1 : 0).elements.at(0);
    if (base.reg != kNoReg && is_frame[base.reg])
      statement.opcode =
          module.Keep(absl::StrReplaceAll(statement.opcode, {{"volatile", "local"}}));
  }
}

struct SlowPath {
  SlowPath() {
    for (Item& item : module.items) {
      auto& function = std::get<Function>(item);
      function.linkage = {};  // So that each part of a link can have its own.
      AddressFrameAsLocal(function, module);
    }
  }
  Module module = Parse(kText);
};

}  // namespace

void AppendSlowPath(const std::set<absl::string_view>& called, bool takes_addresses, Module& module,
                    std::vector<Item>& items) {
  std::vector<absl::string_view> names;
  for (const Item& item : Immortal<SlowPath>().module.items) {
    if (!called.contains(std::get<Function>(item).name)) continue;
    Function& function = std::get<Function>(items.emplace_back(item));
    // The probe may run for each object that a thread visits, so it must be cheap to call.
    if (function.name != "__cudaguard_probe") names.push_back(function.name);
    if (ArchitectureOf(module) >= 70) continue;
    for (Statement& statement : function.body) {
      if (statement.opcode == "isspacep.param") statement.opcode = "isspacep.const";
    }
  }
  if (names.empty()) return;
  if (takes_addresses) names = {"0"};
  ParseItems(absl::StrCat(".global .u64 ", kCalleeTable, "[", names.size(), "] = {",
                          absl::StrJoin(names, ", "), "};\n"),
             module, items);
}

}  // namespace cudaguard::instrument
