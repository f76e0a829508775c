#include "instrument/binary/image.h"

#include <fatbinary_section.h>
#include <gtest/gtest.h>
#include <sys/mman.h>

#include <cstring>

#include "absl/strings/match.h"
#include "instrument/binary/cubin.h"
#include "instrument/binary/image_sources.h"
#include "instrument/bounds/register_limit.h"
#include "tests/instrument/binary/images.h"

namespace cudaguard::instrument {
namespace {

using Strings = std::vector<std::string>;
constexpr Gpu kHopper{90};

// A copy of `bytes` that ends where unreadable memory begins.
class AtEndOfMemory {
 public:
  explicit AtEndOfMemory(const std::string& bytes) : data_(region_ + kReadable - bytes.size()) {
    mprotect(region_, kReadable, PROT_READ | PROT_WRITE);
    std::memcpy(data_, bytes.data(), bytes.size());
  }
  ~AtEndOfMemory() { munmap(region_, 2 * kReadable); }
  const void* data() const { return data_; }

 private:
  static constexpr size_t kReadable = 1 << 20;
  char* region_ =
      static_cast<char*>(mmap(nullptr, 2 * kReadable, PROT_NONE, MAP_PRIVATE | MAP_ANON, -1, 0));
  char* data_;
};

std::optional<Sources> SourcesOf(const std::string& bytes, Gpu gpu) {
  return FindSources({.program = ReadAlternatives(bytes).value()}, gpu);
}

TEST(Fatbin, EveryCompressionUnpacksToTheSameProgram) {
  const std::pair<const char*, Compression> kFiles[] = {{"plain.fatbin", Compression::kNone},
                                                        {"lz4.fatbin", Compression::kLz4},
                                                        {"zstd.fatbin", Compression::kZstd}};
  for (const auto& [file, compression] : kFiles) {
    const std::string bytes = ImageFile(file);
    const Code code = *PickCode(ReadFatbin(bytes).value(), {120});
    EXPECT_EQ(code.compression, compression) << file;
    const std::string ptx = Unpack(code).value();
    EXPECT_TRUE(absl::StrContains(ptx, ".entry Scale(")) << file;
    EXPECT_EQ(ptx.find('\0'), std::string::npos) << file;
    EXPECT_EQ(Cubin(SourcesOf(bytes, kHopper)->original).Kernels().size(), 2) << file;
  }
}

TEST(Fatbin, NoTruncationIsAccepted) {
  const std::string bytes = ImageFile("zstd.fatbin");
  for (size_t size = 0; size < bytes.size(); ++size) {
    ASSERT_FALSE(ReadFatbin(absl::string_view(bytes).substr(0, size))) << size;
  }
}

TEST(Image, DamageNeverLeadsOutsideTheImage) {
  std::mt19937 random(1);
  int understood = 0;
  for (const char* file : {"plain.fatbin", "lz4.fatbin", "zstd.fatbin", "lines.cubin"}) {
    const std::string whole = ImageFile(file);
    for (int round = 0; round < 300; ++round) {
      const std::string bytes = Damaged(whole, random, round % 2 ? 128 : SIZE_MAX);
      const AtEndOfMemory memory(bytes);
      const std::optional<Image> image = ReadImageAt(memory.data());
      if (!image) continue;
      const char* start = static_cast<const char*>(memory.data());
      for (const Code& code : image->program) {
        ASSERT_GE(code.stored.begin(), start);
        ASSERT_LE(code.stored.end(), start + bytes.size());
      }
      if (const std::optional<Sources> sources = FindSources(*image, kHopper)) {
        understood += !Cubin(sources->original).Kernels().empty();
      }
    }
  }
  EXPECT_GT(understood, 100);  // Or the damage would be too blunt to reach the inner readers.
}

TEST(Image, IsRecognisedWithoutItsSize) {
  for (const char* file : {"zstd.fatbin", "lines.cubin", "kernels.ptx"}) {
    const std::string bytes = ImageFile(file);
    const AtEndOfMemory memory(bytes + '\0');
    const Image image = ReadImageAt(memory.data()).value();
    EXPECT_TRUE(MayHaveSources(image, kHopper)) << file;
    EXPECT_EQ(image.program.back().stored, ReadAlternatives(bytes)->back().stored) << file;
  }
  EXPECT_FALSE(ReadImageAt("this is text, but it is not PTX at all"));
  EXPECT_FALSE(ReadImageAt(nullptr));
}

TEST(Image, LinkWrapperListsItsObjects) {
  const std::string linked = ImageFile("plain.fatbin"), object = ImageFile("lz4.fatbin");
  const void* objects[] = {object.data(), object.data(), nullptr};
  __fatBinC_Wrapper_t wrapper{FATBINC_MAGIC, FATBINC_LINK_VERSION,
                              reinterpret_cast<const unsigned long long*>(linked.data()), objects};
  const Sources sources = FindSources(ReadImageAt(&wrapper).value(), kHopper).value();
  EXPECT_TRUE(sources.relocatable);
  EXPECT_EQ(sources.parts.size(), 2);

  wrapper.version = FATBINC_VERSION;  // Now that pointer is a file name.
  EXPECT_TRUE(ReadImageAt(&wrapper)->objects.empty());
}

TEST(PickCode, FollowsTheDriver) {
  using enum CodeKind;
  using enum Portability;
  const struct {
    const char* why;
    Alternatives offered;
    Gpu gpu;
    int picked;
  } kCases[] = {
      {"machine code before PTX", {{kPtx, 90}, {kMachineCode, 90}}, {90}, 1},
      {"older code of one major", {{kMachineCode, 80}, {kPtx, 86}, {kMachineCode, 89}}, {86}, 0},
      {"never another major's", {{kMachineCode, 80}, {kPtx, 75}}, {90}, 1},
      {"the newest PTX that fits", {{kPtx, 52}, {kPtx, 80}, {kPtx, 120}}, {90}, 1},
      {"a before plain", {{kMachineCode, 90}, {kMachineCode, 90, kExact}}, {90}, 1},
      {"a only on its own GPU", {{kPtx, 90, kExact}, {kMachineCode, 100, kExact}}, {103}, -1},
      {"f within its family", {{kPtx, 100, kFamily}}, {103}, 0},
      {"f not beyond it", {{kPtx, 100, kFamily}}, {120}, -1},
      {"forced JIT", {{kMachineCode, 90}, {kPtx, 75}}, {90, true}, 1},
  };
  for (const auto& c : kCases) {
    const Code* picked = PickCode(c.offered, c.gpu);
    EXPECT_EQ(picked != nullptr ? picked - c.offered.data() : -1, c.picked) << c.why;
  }
}

TEST(FindSources, TakesOnlyThePtxBehindTheMachineCode) {
  const std::string bytes = ImageFile("zstd.fatbin");
  const Sources exact = SourcesOf(bytes, kHopper).value();
  EXPECT_TRUE(absl::StrContains(exact.parts[0].ptx, ".target sm_90"));
  EXPECT_EQ(exact.parts[0].options, (Strings{"--maxrregcount=40", "--gpu-name=sm_90"}));
  // Its sm_86 code was made from compute_80, so the compute_86 PTX may be another program.
  EXPECT_FALSE(SourcesOf(bytes, {86}));
  const Sources compiled_anyway = SourcesOf(bytes, {120}).value();
  EXPECT_TRUE(compiled_anyway.original.empty());
  EXPECT_EQ(compiled_anyway.parts[0].options.back(), "--gpu-name=sm_120");
  EXPECT_FALSE(SourcesOf(bytes, {75}));
}

TEST(FindSources, ReadsOptionsAndTargetFromACubin) {
  const std::string bytes = ImageFile("lines.cubin");
  EXPECT_EQ(SourcesOf(bytes, kHopper)->parts[0].options,
            (Strings{"--fmad=false", "--gpu-name=sm_90a"}));
  EXPECT_FALSE(SourcesOf(bytes, {100}));
}

TEST(OptionsToRepeat, KeepsWhatShapesResults) {
  const std::pair<const char*, Strings> kCases[] = {
      {"", {}},
      {"-lineinfo -arch sm_90 -m 64 -v --warning-as-error -O2", {}},
      {" -g --dont-merge-basicblocks --return-at-end ", {"--fmad=false"}},
      {"-O 0", {"--fmad=false"}},
      {"--fmad true -dlcm=cg", {"-dlcm=cg"}},
      {"-maxrregcount 32 --fmad=false", {"--maxrregcount=32", "--fmad=false"}},
  };
  for (const auto& [original, want] : kCases)
    EXPECT_EQ(OptionsToRepeat(original), want) << original;
}

TEST(Cubin, TellsKernelsAndVariables) {
  const Cubin cubin(ImageFile("lines.cubin"));
  EXPECT_EQ(cubin.Sm(), 90);
  EXPECT_EQ(cubin.Variables(), (std::map<std::string, uint64_t>{{"table", 28}, {"weights", 12}}));
  const auto kernels = cubin.Kernels();
  EXPECT_GT(kernels.at("Scale").registers, kernels.at("Clear").registers);
  EXPECT_GE(kernels.at("Scale").static_shared_bytes, 256);
  EXPECT_EQ(kernels.at("Clear").static_shared_bytes, 0);
  EXPECT_EQ(kernels.at("Clear").parameter_base, 0x210);
}

TEST(RegisterLimit, IsTheMostThatKeepsAsManyWarps) {
  for (const Keep keep : {Keep::kBlockSize, Keep::kOccupancy}) {
    const auto warps = [&](uint32_t registers) {
      return std::min(16384 / ((registers + 7) / 8 * 256), static_cast<uint32_t>(keep));
    };
    for (uint32_t original = 1; original <= 255; ++original) {
      const uint32_t limit = RegisterLimit(original, keep);
      EXPECT_GE(limit, original);
      EXPECT_EQ(warps(limit), warps(original)) << original;
      EXPECT_TRUE(limit == 255 || warps(limit + 1) < warps(original)) << original;
    }
  }
}

}  // namespace
}  // namespace cudaguard::instrument
