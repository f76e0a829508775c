#include <gtest/gtest.h>

#include "cli/console.h"
#include "cli/temporary_folder.h"
#include "report/json_records.h"
#include "report/text.h"
#include "tests/report/random_text.h"
#include "tests/report/sample_finding.h"

namespace cudaguard {
namespace {

class Records : public testing::Test {
 protected:
  std::vector<FindingRecord> Read(const std::string& text) {
    WriteFile(folder_.path() + "/records", text);
    std::vector<FindingRecord> records;
    notes_ = ReadRecords(folder_.path() + "/records", [&](Record&& record) {
      records.push_back(std::get<FindingRecord>(record));
    });
    return records;
  }

  TemporaryFolder folder_;
  std::vector<std::string> notes_;
};

TEST_F(Records, AFindingReadBackRendersAsItDid) {
  std::mt19937 random(1);
  std::mt19937_64 wide(1);
  const auto text = [&] {
    return RandomText(random, "ab\"\\\n\x01{}:<", 6) + (random() % 8 == 0 ? R"({"schema":)" : "");
  };
  for (int round = 0; round < 200; ++round) {
    Finding finding = SampleFinding();
    finding.kind = static_cast<Kind>(random() % kKindNames.size());
    finding.message = text();
    finding.access = {wide(), wide(), static_cast<int64_t>(wide())};
    finding.kernel->block = finding.kernel->thread = Dim3{1, 2, static_cast<uint32_t>(random())};
    finding.details = {{text(), text()}};
    finding.related_stacks = {{text(), {{text(), text(), 1, text(), wide(), text(), text()}}}};
    finding.arguments = {{wide(), wide(), text(), 5, finding.stack, finding.stack, true, text()}};
    finding.launches = {{text(), {1, 2, 3}, {4, 5, 6}, wide(), text(), finding.stack, true}};
    finding.hints = {text()};
    const std::string line = ToJsonLine(FindingRecord{.finding = finding});
    const FindingRecord read = Read(line).at(0);
    ASSERT_EQ(ToJsonLine(read), line);
    ASSERT_EQ(RenderFinding(read.finding, false), RenderFinding(finding, false));
  }
}

// Fields take their members' names, and some are optional in the schema.
TEST_F(Records, EveryFieldKeepsItsName) {
  const std::string line =
      R"({"schema":1,"record":"finding","pid":1,"process":"p","host":"h","rank":0,"site":"s",)"
      R"("fingerprint":"f","count":2,"kind":"leak","severity":"warning","blame":"library",)"
      R"("message":"m","api":"a","operand":"o","thread":3,"kernel":{"name":"k","file":"f",)"
      R"("line":4,"block":[1,2,3],"thread":[4,5,6],"device_stack":[{"function":"f","file":"f",)"
      R"("line":5,"module":"m","offset":6,"build_id":"b","source":"s"}]},)"
      R"("access":{"address":"0x10","size":7,"offset":-8},"matrix":{"rows":1,"columns":2,)"
      R"("leading_dimension":3,"element_size":4},"fault":{"error":"e","candidates":1,"exact":true,)"
      R"("recursive":true,"clean_launches":9,"reproducer":"r"},)"
      R"("details":[{"label":"l","text":"t"}],"stack":[],"allocation":{"address":"0x20","size":1,)"
      R"("api":"a","thread":2,"stack":[],"freed":true,"free_stack":[{"function":"","file":"",)"
      R"("line":0,"module":"","offset":0}],"role":"r"},"related_stacks":[{"label":"l","stack":[]}],)"
      R"("arguments":[{"address":"0x0","size":0,"stack":[]}],"launches":[{"kernel":"k",)"
      R"("grid":[1,1,1],"block":[2,2,2],"stream":"0x1","api":"a","candidate":true,)"
      R"("stack":[{"function":"","file":"","line":0,"module":"","offset":0}]}],"hints":["h"],)"
      R"("processes":[{"pid":1}]})"
      "\n";
  EXPECT_EQ(ToJsonLine(Read(line).at(0)), line);
}

TEST_F(Records, BytesThatAreNotUtf8AreReplaced) {
  EXPECT_EQ(Read(ToJsonLine(FindingRecord{.finding = {.message = "a\xff!"}})).at(0).finding.message,
            "a\uFFFD!");
}

TEST_F(Records, ACutAnywhereLosesOnlyThatRecord) {
  FindingRecord record{.finding = SampleFinding()};
  record.finding.message = "größer \x01";
  record.finding.access->offset = -4;
  record.finding.allocation->freed = true;
  const std::string line = ToJsonLine(record);
  for (size_t size = 1; size + 1 < line.size(); ++size) {
    const std::string cut = line.substr(0, size);
    for (const std::string& text : {line + cut, cut + line}) {
      ASSERT_EQ(Read(text).size(), 1) << cut;
      ASSERT_EQ(notes_.size(), 1) << cut;
    }
  }
}

}  // namespace
}  // namespace cudaguard
