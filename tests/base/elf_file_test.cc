#include "base/elf_file.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <fstream>
#include <random>
#include <sstream>

#include "base/loader.h"

namespace cudaguard {
namespace {

using testing::Contains;
using testing::Field;

TEST(ElfFile, ReadsThisProgram) {
  const ElfFile elf = ElfFile::Open("/proc/self/exe");
  ASSERT_TRUE(elf.is_elf());
  EXPECT_EQ(elf.header().e_machine, EM_X86_64);
  EXPECT_NE(elf.ContentsOf(".rodata").find("ReadsThisProgram"), absl::string_view::npos);
  EXPECT_THAT(elf.ReadSymbols(), Contains(Field(&ElfFile::Symbol::name, "main")));
  EXPECT_THAT(elf.Notes(".note.ABI-tag"), testing::ElementsAre(testing::SizeIs(16)));
  ASSERT_NE(elf.FindSection(".bss"), nullptr);
  EXPECT_EQ(elf.ContentsOf(".bss"), "");
}

TEST(ElfFile, ReadsAnythingElseAsEmpty) {
  for (const char* path : {"/no/such/file", "/", "/dev/null", "/proc/self/status"}) {
    const ElfFile elf = ElfFile::Open(path);
    EXPECT_FALSE(elf.is_elf()) << path;
    EXPECT_TRUE(elf.sections().empty() && elf.ReadSymbols().empty()) << path;
    EXPECT_TRUE(elf.Notes(".note.ABI-tag").empty()) << path;
  }
}

TEST(ElfFile, KeepsTheSectionsOfADamagedFileInsideIt) {
  std::stringstream file;
  file << std::ifstream(ModulePathOf(reinterpret_cast<void*>(&elf_end))).rdbuf();
  const std::string whole = file.str();
  const ElfFile intact(whole);
  ASSERT_FALSE(intact.sections().empty());
  const size_t table = intact.header().e_shoff;
  const size_t table_size = intact.header().e_shnum * sizeof(GElf_Shdr);
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    std::string bytes = whole;
    for (int i = 0; i < 20; ++i) bytes[table + random() % table_size] = static_cast<char>(random());
    const ElfFile damaged(bytes);
    for (const ElfFile::Section& section : damaged.sections()) {
      if (section.bytes.empty()) continue;
      ASSERT_TRUE(section.bytes == bytes.substr(section.header.sh_offset, section.header.sh_size));
    }
  }
}

}  // namespace
}  // namespace cudaguard
