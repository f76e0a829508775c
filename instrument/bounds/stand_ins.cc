#include "instrument/bounds/stand_ins.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "instrument/device/tensor_map.h"
#include "instrument/ptx/calls.h"
#include "instrument/ptx/printer.h"

namespace cudaguard::instrument {
namespace {

// The operand [map, {corner}] of a copy of a plain box; else null.
Operand* BoxOf(Statement& statement) {
  if (!statement.Is("cp") || !statement.Has("tensor") || statement.Has("prefetch") ||
      absl::StrContains(statement.opcode, "im2col") ||
      absl::StrContains(statement.opcode, "tile::"))
    return nullptr;
  const auto box = std::ranges::find_if(statement.operands, [](const Operand& operand) {
    return operand.kind == Operand::kAddress && operand.value == 0 &&
           operand.elements.size() == 2 && operand.elements[0].IsPlainRegister() &&
           !operand.elements[1].elements.empty();
  });
  return box != statement.operands.end() ? &*box : nullptr;
}

bool WritesMaps(const Module& module) {
  return std::ranges::any_of(module.items, [](const Item& item) {
    const Function* function = std::get_if<Function>(&item);
    return function != nullptr && std::ranges::any_of(function->body, [](const Statement& s) {
             return absl::StrContains(s.opcode, "tensormap") && !s.Is("prefetch");
           });
  });
}

std::string TouchBox(Statement& copy, Operand& box, Function& function, bool may_change) {
  constexpr int32_t kOffEveryTensor = 0x7ffff000;
  std::vector<Operand>& corner = box.elements[1].elements;
  const Reg moved = function.AddRegister(".b32");
  std::string text = absl::Substitute(
      "{ .reg .b64 start, reach, root, end; .reg .b32 allowed; .reg .pred test; mov.b32 $0, $1;\n",
      function.registers[moved].name, Print(function, corner[0]));
  if (copy.guard != kNoReg) {
    absl::StrAppend(&text, copy.guard_negated ? "@" : "@!", function.registers[copy.guard].name,
                    " bra done;\n");
  }
  absl::SubstituteAndAppend(&text,
                            ".param .align 8 .b8 box[16]; .param .b64 map; .param .b32 changes;\n"
                            "st.param.b64 [map], $0; st.param.b32 [changes], $1;\n",
                            Print(function, box.elements[0]), may_change ? 1 : 0);
  for (size_t i = 0; i < kMostTensorRank; ++i) {
    absl::SubstituteAndAppend(&text, ".param .b32 at$0; st.param.b32 [at$0], $1;\n", i,
                              i < corner.size() ? Print(function, corner[i]) : "0");
  }
  absl::SubstituteAndAppend(
      &text,
      "call (box), __cudaguard_tensor_box, (map, changes, at0, at1, at2, at3, at4);\n"
      "ld.param.b64 start, [box]; ld.param.b64 reach, [box+8];\n"
      "setp.eq.u64 test, reach, 0; @test bra done;\n"
      "cvta.to.global.u64 root, start; add.s64 end, root, reach;\n"
      "touch.$0.global.b8 allowed, [end+-1];\n"
      "setp.ne.u32 test, allowed, 0; selp.b32 $1, $1, $2, test;\ndone: }\n",
      &box == copy.operands.data() ? "write" : "read", function.registers[moved].name,
      kOffEveryTensor);
  corner[0] = Operand::Of(moved);
  return text;
}

}  // namespace

bool AddStandIns(Function& function, Module& module) {
  std::vector<Insertion> insertions;
  std::optional<bool> writes_maps;
  for (size_t i = 0; i < function.body.size(); ++i) {
    Statement& statement = function.body[i];
    if (Operand* box = BoxOf(statement)) {
      if (!writes_maps) writes_maps = WritesMaps(module);
      insertions.push_back({i, TouchBox(statement, *box, function, *writes_maps)});
    } else if (statement.Has("ignore_oob") && statement.operands.size() > 4) {
      statement.extra = function.AddRegister(".b32");
      insertions.push_back(
          {i, absl::Substitute("sub.s32 $0, $1, $2;\n", function.registers[statement.extra].name,
                               Print(function, statement.operands[2]),
                               Print(function, statement.operands[4]))});
    }
  }
  Insert(insertions, function, module);
  return writes_maps.has_value();
}

void RemoveStandIns(Function& function) {
  for (Statement& statement : function.body) {
    if (!statement.Is("touch")) continue;
    statement.opcode = "mov.b32";
    statement.operands[1] = {.value = 1};
  }
}

}  // namespace cudaguard::instrument
