#include "report/user_frame.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>

namespace cudaguard {
namespace {

TEST(UserFrame, IsTheInnermostOutsideFrameworksAndGeneratedCode) {
  const Stack stack = {{"launch", "/env/lib/python3.12/site-packages/triton/jit.py", 7},
                       {"call", "<string>", 5},
                       {"call", "/tmp/torchinductor_me/ab/c.py", 40},
                       {"step", "/home/me/train.py", 12},
                       {"<module>", "/home/me/train.py", 30}};
  EXPECT_EQ(UserFrame(stack), &stack[3]);
}

TEST(Abridged, DropsOnlyLongArgumentLists) {
  EXPECT_EQ(Abridged("sum<float>(int)"), "sum<float>(int)");
  EXPECT_EQ(Abridged("sum<" + std::string(80, 'x') + ">(int)"), "sum<...>(int)");
}

}  // namespace
}  // namespace cudaguard
