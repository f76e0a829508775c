#include "allocator/descriptor_broker.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/resource.h>
#include <unistd.h>

#include <chrono>
#include <thread>

namespace cudaguard {
namespace {

int Duplicate(DescriptorKey /*key*/) { return dup(STDERR_FILENO); }

TEST(DescriptorBroker, OutlivesAShortageOfDescriptors) {
  rlimit usual{};
  ASSERT_EQ(getrlimit(RLIMIT_NOFILE, &usual), 0);
  // The socket takes the last one, so each accept fails at once.
  const int lowest_free = dup(STDERR_FILENO);
  close(lowest_free);
  const rlimit tight = {static_cast<rlim_t>(lowest_free) + 1, usual.rlim_max};
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &tight), 0);
  const std::optional<uint64_t> broker = StartDescriptorBroker(Duplicate);
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &usual), 0);
  const int descriptor = FetchDescriptor(broker.value(), {});
  EXPECT_GE(descriptor, 0);
  close(descriptor);
}

}  // namespace
}  // namespace cudaguard
