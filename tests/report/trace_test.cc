#include "report/trace.h"

#include <gmock/gmock.h>

#include <fstream>
#include <map>
#include <nlohmann/json.hpp>

#include "cli/temporary_folder.h"

namespace cudaguard {
namespace {

TEST(Trace, KernelsThatOverlapOnAStreamGetTracksOfTheirOwn) {
  const TemporaryFolder folder;
  ASSERT_EQ(StartTrace(folder.path() + "/trace", "app"), 0);
  TraceKernelRun("a", 7, 1000, 2500);
  TraceKernelRun("b", 7, 2000, 3500);
  TraceKernelRun("c", 7, 2500, 4000);
  TraceKernelRun("d", 7, 0, 500);  // Records may arrive out of order.
  FlushTrace();

  std::map<uint64_t, std::string> tracks;
  const auto trace = nlohmann::json::parse(std::ifstream(folder.path() + "/trace"));
  for (const auto& event : trace["traceEvents"]) {
    if (event["name"] == "thread_name") tracks[event["tid"]] = event["args"]["name"];
    if (event["ph"] == "X") tracks[event["tid"]] += " " + event["name"].get<std::string>();
  }
  EXPECT_THAT(tracks, testing::ElementsAre(testing::Pair(testing::_, "stream 7 a c d"),
                                           testing::Pair(testing::_, "stream 7, overlapping b")));
}

}  // namespace
}  // namespace cudaguard
