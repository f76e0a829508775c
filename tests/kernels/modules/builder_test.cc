// Whole builds of a checked module, with the toolkit's ptxas in place of the driver's.
#include <gtest/gtest.h>

#include "kernels/modules/module_builder.h"
#include "tests/instrument/binary/images.h"

namespace cudaguard {
namespace {

CheckedModule Build(const std::string& ptx, uint32_t sm, const char* options = "") {
  instrument::Image image{.program = instrument::ReadAlternatives(ptx).value()};
  image.program.at(0).assembler_options = options;
  return BuildCheckedModule(FindSources(image, {sm}).value(), nullptr, false).module;
}

TEST(BuildCheckedModule, FindsAnOverAlignedParameterWhereEachGpuPutsIt) {
  const std::string ptx = R"(.version 8.0
.target sm_75
.address_size 64
.entry k(.param .u64 first, .param .align 64 .b8 map[128]) {
  .reg .b64 %d;
  ld.param.u64 %d, [first];
  st.global.u32 [%d], 1;
  ret;
})";
  for (const auto& [sm, offset] : {std::pair(80u, 32u), {90u, 48u}, {100u, 64u}}) {
    const instrument::KernelLayout kernel = Build(ptx, sm).checked.at("k");
    EXPECT_EQ(kernel.parameters.at(1).offset, offset) << sm;
    EXPECT_EQ(kernel.header_offset, offset + 128) << sm;
  }
}

TEST(BuildCheckedModule, KnowsWhatAnUnoptimisedOriginalTakes) {
  const auto native = instrument::Cubin(ImageFile("scale_O0.cubin")).Kernels().at("Scale");
  const std::string ptx = ImageFile("scale.ptx");
  const CheckedModule module = Build(ptx, 90, "-O 0");
  EXPECT_TRUE(module.checked.contains("Scale"));
  EXPECT_EQ(module.originals.at("Scale").registers, native.registers);
  EXPECT_EQ(module.originals.at("Scale").stack_bytes, native.stack_bytes);
  EXPECT_NE(Build(ptx, 90).originals.at("Scale").registers, native.registers);
}

}  // namespace
}  // namespace cudaguard
