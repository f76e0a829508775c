#include "instrument/bounds/heap_calls.h"

#include "absl/strings/substitute.h"
#include "instrument/bounds/twins.h"
#include "instrument/ptx/calls.h"
#include "instrument/ptx/printer.h"

namespace cudaguard::instrument {

bool FollowHeapCalls(Function& function, ModuleContext& context) {
  std::vector<Insertion> insertions;
  for (size_t i = 0; i < function.body.size(); ++i) {
    const Statement& call = function.body[i];
    const bool allocates = CalleeOf(call) == "malloc";
    if (!allocates && CalleeOf(call) != "free") continue;
    const CallSequence sequence = SequenceOf(function, i);
    if (sequence.first_argument == nullptr || call.guard != kNoReg ||
        (allocates && sequence.result == kNoReg))
      throw Unsupported("it calls malloc or free in an unknown way");
    Operand& argument = function.body[sequence.first_argument - function.body.data()].operands[1];
    const Reg copy = function.AddRegister(".b64");
    const std::string given = Print(function, std::exchange(argument, Operand::Of(copy)));
    const std::string passed = function.registers[copy].name;
    if (allocates) {
      insertions.push_back({sequence.begin, absl::Substitute("mov.b64 $0, $1;\n", passed, given)});
      insertions.push_back(
          {sequence.end,
           absl::Substitute("{ .param .b32 frame; .param .b64 pointer; .param .b64 size;\n"
                            "st.param.b32 [frame], $0; st.param.b64 [pointer], $1;\n"
                            "st.param.b64 [size], $2;\n"
                            "call __cudaguard_heap_add, (frame, pointer, size); }\n",
                            kFrameRegister, function.registers[sequence.result].name, passed)});
    } else {
      insertions.push_back(
          {sequence.begin,
           absl::Substitute("{ .param .b32 frame; .param .b64 pointer; .param .b32 site;\n"
                            ".param .b64 result; st.param.b32 [frame], $0;\n"
                            "st.param.b64 [pointer], $1; st.param.b32 [site], $2;\n"
                            "call (result), __cudaguard_heap_remove, (frame, pointer, site);\n"
                            "ld.param.b64 $3, [result]; }\n",
                            kFrameRegister, given, context.AddSite(function, call), passed)});
    }
  }
  Insert(insertions, function, context.module);
  return !insertions.empty();
}

}  // namespace cudaguard::instrument
