#include "base/driver/context_state.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>

namespace cudaguard {
namespace {

CUcontext Handle(uintptr_t number) { return reinterpret_cast<CUcontext>(number); }

struct Diary : ContextPart {
  explicit Diary(ContextState& /*context*/) {}
  void OnIdle() override { events.emplace_back("idle"); }
  void OnDestroyed() override { events.emplace_back("destroyed"); }
  std::vector<std::string> events;
};

TEST(ContextState, PartsAreToldOfTheEndAndAReusedHandleStartsAfresh) {
  std::shared_ptr<ContextState> first = ContextState::Of(Handle(8));
  EXPECT_EQ(first->FindPart<Diary>(), nullptr);
  const Diary& diary = first->Part<Diary>();
  first->NoteIdle();
  first->NoteDestroyed();
  EXPECT_THAT(diary.events, testing::ElementsAre("idle", "destroyed"));

  const std::shared_ptr<ContextState> second = ContextState::Of(Handle(8));
  EXPECT_NE(second->serial(), first->serial());
  EXPECT_EQ(second->FindPart<Diary>(), nullptr);
  const std::weak_ptr<ContextState> watched = std::exchange(first, nullptr);
  EXPECT_TRUE(watched.expired());
  second->NoteDestroyed();
}

TEST(ContextState, APartitionSharesItsPrimarysStateAndEndsWithIt) {
  const std::shared_ptr<ContextState> primary = ContextState::Of(Handle(16));
  primary->AddPartition(Handle(24));
  EXPECT_EQ(ContextState::Of(Handle(24)), primary);
  EXPECT_THAT(*ContextState::All(), testing::ElementsAre(primary));
  primary->NoteDestroyed();
  EXPECT_EQ(ContextState::Find(Handle(24)), nullptr);
}

}  // namespace
}  // namespace cudaguard
