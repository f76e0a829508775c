#include "base/helper_process.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/wait.h>

namespace cudaguard {
namespace {

TEST(RunHelper, GivesItsStatusAndLeavesNoChild) {
  EXPECT_EQ(RunHelper({"/bin/sh", "-c", "exit $STATUS"}, {"STATUS=7"}), 7);
  EXPECT_EQ(RunHelper({"/bin/sh", "-c", "kill -9 $$"}, {}), std::nullopt);
  EXPECT_EQ(waitpid(-1, nullptr, WNOHANG), -1);
}

}  // namespace
}  // namespace cudaguard
