// Writes the comparisons that decide whether a group of accesses needs the slow path.
#pragma once

#include <map>
#include <string>

#include "instrument/bounds/check_plan.h"
#include "instrument/bounds/regions.h"
#include "instrument/device/limit.h"
#include "instrument/ptx/code_writer.h"

namespace cudaguard::instrument {

// A group, with the registers that hold its inputs where the test is made. Absent ones are empty.
struct Subject {
  const AccessGroup* group = nullptr;
  std::string address;
  std::string index;       // See Indexing.
  std::string index_span;  // 64 bits: how far the index moves, where one test covers a loop.
  std::string size;        // 32 bits, added to each member's own.
  std::string active;      // A predicate.
  std::string root;
  std::string begin;  // If its origin CarriesBounds.
  std::string end;

  const Check& check() const { return *group->leader().check; }
};

// 32 where addresses are offsets into a window, else 64.
int AddressBits(const Check& check);

class BoundsTests {
 public:
  struct Bounds {
    std::string begin, end;
  };

  // With `shares_frame`, caches outlast the function in the Frame.
  BoundsTests(const Function& function, const CheckPlan& plan, CodeWriter& out, size_t max_limits,
              ModuleContext& context, bool shares_frame);

  // From the groups' own registers, which must hold their inputs here.
  std::vector<Subject> Describe(const std::vector<AccessGroup>& groups);
  // The leader's base operand, whose value is in `value`, as a register of AddressBits.
  std::string Address(const Check& check, const std::string& value);
  std::string Size(const Access& access, const std::string& value);

  // Returns a predicate that holds if any of them may be out of bounds or misaligned.
  std::string Test(const std::vector<Subject>& subjects);
  // Asks the table for the bounds of roots that their caches do not cover. False if none has one.
  bool RefreshCaches(const std::vector<Subject>& subjects);

  void KeepCache(const Subject& subject);  // Call after its registers were written.
  void ReloadCachesIfFreed();
  // In AddressBits. The registers of a cache may be written.
  Bounds BoundsOf(const Subject& subject);
  Bounds BoundsOf(const Origin& array, bool generic, int bits);
  // Of the LaunchHeader, among the parameters.
  std::string LaunchAddress();

  // Writes what the tests written so far need to have run first.
  void WritePrologue();
  bool HasRoomForLimit() const { return limits_.size() < max_limits_; }
  const std::vector<Limit>& limits() const { return limits_; }

 private:
  struct Cache {
    Bounds bounds;
    size_t kept_at = 0;  // In the Frame; 0 if it is not.
    uint32_t hint = kHints;
  };

  // `is_not_zero` has the predicates that were computed for other groups at this place.
  Subject Describe(const AccessGroup& group, std::map<Reg, std::string>& is_not_zero);

  // Each of these adds to the predicate `failed`, which may be empty at first.
  void FailIf(std::string& failed, absl::string_view comparison, absl::string_view type,
              const std::string& a, const std::string& b);
  void MoveBounds(absl::string_view guard, bool stores, const Bounds& bounds, size_t offset);
  void StartFromHint(const Cache& cache);
  void TestStaleness(const std::vector<const Subject*>& subjects, std::string& failed);
  void TestEach(const std::vector<const Subject*>& subjects, std::string& failed);
  bool TestAgainstLimit(const Subject& subject, std::string& failed);
  void TestAgainstBounds(const Subject& subject, std::string& failed);
  void TestOffsets(const std::vector<const Subject*>& alike, std::string& failed);
  void TestAlignments(const std::vector<const Subject*>& subjects, std::string& failed);
  std::string Plus(int bits, const std::string& value, int64_t constant);

  const Function& function_;
  const CheckPlan& plan_;
  CodeWriter& out_;
  const size_t max_limits_;
  std::vector<Limit> limits_;
  std::map<Reg, Cache> caches_;  // By owner.
  std::string stale_;            // Holds NodeState::stale.
};

}  // namespace cudaguard::instrument
