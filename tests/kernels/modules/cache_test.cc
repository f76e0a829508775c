#include "kernels/modules/cache.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <thread>

#include "tests/instrument/binary/images.h"

namespace cudaguard::instrument {
namespace {

class CacheTest : public testing::Test {
 protected:
  CacheTest() { mkdtemp(root_.data()); }
  ~CacheTest() override { std::filesystem::remove_all(root_); }

  std::string Folder() const { return root_ + "/not/yet/made"; }
  std::string PathOf(const std::string& key) const {
    return Folder() + "/" + key + ".cudaguard-module";
  }

  std::string root_ = testing::TempDir() + "cache.XXXXXX";
};

TEST(Digest, TellsWhereInputsEnd) { EXPECT_NE(Digest({"ab", "c"}), Digest({"a", "bc"})); }

TEST_F(CacheTest, GivesBackWhatWasStored) {
  const Cache cache(Folder(), 1 << 20);
  const std::string contents("\0line\n\xff", 7);
  EXPECT_EQ(cache.Load("a"), std::nullopt);
  ASSERT_TRUE(cache.Store("a", contents));
  EXPECT_EQ(cache.Load("a"), contents);
}

TEST_F(CacheTest, AnyDamageIsAMiss) {
  const Cache cache(Folder(), 1 << 20);
  ASSERT_TRUE(cache.Store("a", std::string(100, 'x')));
  const std::string whole = ReadFile(PathOf("a"), 1 << 20);
  std::mt19937 random(2);
  for (int round = 0; round < 300; ++round) {
    const std::string damaged = Damaged(whole, random);
    std::ofstream(PathOf("a")) << damaged;
    ASSERT_EQ(cache.Load("a").has_value(), damaged == whole);
  }
  std::ofstream(PathOf("b")) << whole;
  EXPECT_EQ(cache.Load("b"), std::nullopt);
}

TEST_F(CacheTest, EvictsWhatWasUnusedLongestAndNothingOfTheUsers) {
  const Cache cache(Folder(), 3500);
  time_t age = 0;
  for (const char* key : {"a", "b", "c"}) {
    cache.Store(key, std::string(1000, 'x'));
    const timespec times[] = {{++age}, {age}};
    utimensat(AT_FDCWD, PathOf(key).c_str(), times, 0);
  }
  std::ofstream(Folder() + "/notes.txt") << std::string(5000, 'x');
  cache.Load("a");
  cache.Store("d", std::string(1000, 'x'));
  cache.Store("too large", std::string(4000, 'x'));
  for (const char* key : {"a", "c", "d"}) EXPECT_TRUE(cache.Load(key)) << key;
  for (const char* key : {"b", "too large"}) EXPECT_FALSE(cache.Load(key)) << key;
  EXPECT_TRUE(std::filesystem::exists(Folder() + "/notes.txt"));
}

TEST_F(CacheTest, ReadersNeverSeeHalfAnEntry) {
  const Cache cache(Folder(), 1 << 24);
  const std::string contents(200000, 'x');
  cache.Store("a", contents);
  std::vector<std::jthread> users;
  for (int user = 0; user < 4; ++user) {
    users.emplace_back([&] {
      for (int round = 0; round < 20; ++round) {
        EXPECT_TRUE(cache.Store("a", contents));
        EXPECT_EQ(cache.Load("a"), contents);
      }
    });
  }
}

TEST_F(CacheTest, LoadsNothingThatAnotherUserCouldHaveWritten) {
  const Cache cache(Folder(), 1 << 20);
  for (const mode_t mode : {0620, 0602}) {
    ASSERT_TRUE(cache.Store("a", "code") && cache.Load("a"));
    ASSERT_EQ(chmod(PathOf("a").c_str(), mode), 0);
    EXPECT_EQ(cache.Load("a"), std::nullopt);
  }
  ASSERT_TRUE(cache.Store("a", "code"));
  if (chown(PathOf("a").c_str(), geteuid() + 1, -1) != 0) GTEST_SKIP() << "the rest needs root";
  EXPECT_EQ(cache.Load("a"), std::nullopt);
}

TEST_F(CacheTest, SaysWhenItCannotWrite) {
  std::ofstream(root_ + "/file") << "x";
  EXPECT_FALSE(Cache(root_ + "/file/below", 1 << 20).Store("a", "x"));
}

}  // namespace
}  // namespace cudaguard::instrument
