#include "stacks/stack_depot.h"

#include <dlfcn.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <thread>
#include <vector>

#include "stacks/symbolizer.h"

namespace cudaguard {
namespace {

// Leaves the folder that the plugin was loaded from, and unloads it before anything is named.
StackId CaptureInPlugin(const std::string& file) {
  EXPECT_EQ(chdir(PLUGIN_FOLDER), 0);
  void* const plugin = dlopen(("./" + file).c_str(), RTLD_NOW);
  EXPECT_EQ(chdir("/"), 0);
  const auto call = reinterpret_cast<StackId (*)(StackId(*)())>(dlsym(plugin, "Exported"));
  const StackId id = call(CaptureStack);
  dlclose(plugin);
  return id;
}

[[gnu::noinline]] StackId CaptureAtDepth(int depth) {
  const volatile StackId id = depth == 0 ? CaptureStack() : CaptureAtDepth(depth - 1);
  return id;
}

TEST(CaptureStack, TellsApartStacksThatItNoLongerUnwinds) {
  std::vector<std::vector<StackId>> rounds(5);
  for (std::vector<StackId>& ids : rounds) {
    ids.push_back(CaptureAtDepth(9));
    ids.push_back(CaptureAtDepth(9));
    ids.push_back(CaptureAtDepth(3));
  }
  EXPECT_NE(rounds[0][0], rounds[0][1]);
  for (const std::vector<StackId>& ids : rounds) EXPECT_EQ(ids, rounds[0]);
}

std::string Top(const Stack& stack, size_t count) {
  std::string text;
  for (size_t i = 0; i < count; ++i) {
    text += stack.at(i).function + ":" + std::to_string(stack[i].line) + " ";
  }
  return text;
}

TEST(StackDepot, RunsFromTheCallersLineToMain) {
  const Stack stack = [] { return Symbolize(CaptureStack()).stack; }();
  EXPECT_EQ(stack.at(0).line, __LINE__ - 1);
  EXPECT_EQ(stack[0].file, std::string(stack[1].file));
  EXPECT_TRUE(stack[0].file.ends_with("/stack_depot_test.cc"));
  EXPECT_EQ(stack.back().function, "main");
}

TEST(StackDepot, GivesOneIdToOneStackInEveryThread) {
  std::vector<StackId> ids(8);
  std::vector<std::thread> threads;
  for (StackId& id : ids) threads.emplace_back([&id] { id = CaptureStack(); });
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(ids, std::vector(ids.size(), ids[0]));
  EXPECT_NE(ids[0], CaptureStack());
  EXPECT_FALSE(PassesThroughNvidiaLibrary(ids[0]));
}

TEST(StackDepot, TellsApartLibrariesLoadedAtOneAddress) {
  std::vector<StackId> ids;
  for (const std::string name : {"first", "second", "first"}) {
    ids.push_back(CaptureInPlugin("libstack_plugin_" + name + ".so"));
  }
  EXPECT_EQ(Top(Symbolize(ids[0]).stack, 3), "first_inlined:4 Hidden:6 Exported:8 ");
  EXPECT_EQ(Top(Symbolize(ids[1]).stack, 3), "second_inlined:4 Hidden:6 Exported:8 ");
  EXPECT_EQ(ids[2], ids[0]);
}

TEST(StackDepot, KeepsAnAnswerForEachLibraryAskedAbout) {
  const StackId id = CaptureInPlugin("libstack_plugin_first.so");
  for (int round = 0; round < 2; ++round) {
    EXPECT_TRUE(PassesThrough(id, "plugin_first"));
    EXPECT_FALSE(PassesThrough(id, "plugin_second"));
  }
}

TEST(StackDepot, FollowsADebugLink) {
  EXPECT_EQ(Top(Symbolize(CaptureInPlugin("linked.so")).stack, 2), "first_inlined:4 Hidden:6 ");
}

TEST(StackDepot, KnowsNothingOfNoStack) { EXPECT_TRUE(Symbolize(kNoStack).stack.empty()); }

TEST(Symbolizer, NamesAStrippedFrameLaterByBuildId) {
  const Stack stack = Symbolize(CaptureInPlugin("stripped.so")).stack;
  EXPECT_EQ(Top(stack, 2), ":0 Exported:0 ");
  Frame place = stack[0];
  EXPECT_TRUE(place.module.ends_with("/stripped.so"));
  place.module = "/on/another/machine.so";
  EXPECT_EQ(Top(Symbolizer({PLUGIN_FOLDER "/debug"}).Resolve(place), 2),
            "first_inlined:4 Hidden:6 ");
}

TEST(Symbolizer, IgnoresAFileThatWasRebuilt) {
  Frame place = Symbolize(CaptureInPlugin("stripped.so")).stack.at(0);
  place.module = PLUGIN_FOLDER "/libstack_plugin_second.so";
  EXPECT_EQ(Top(Symbolizer().Resolve(place), 1), ":0 ");
}

TEST(Demangle, DropsAbiTags) { EXPECT_EQ(Demangle("_Z4rampB2v1B3abci"), "ramp(int)"); }

TEST(Demangle, LeavesCNamesAlone) {
  EXPECT_EQ(Demangle("_Z4rampPfi"), "ramp(float*, int)");
  EXPECT_EQ(Demangle("f"), "f");
  EXPECT_EQ(Demangle("_Zz"), "_Zz");
}

}  // namespace
}  // namespace cudaguard
