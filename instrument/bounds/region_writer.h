// Writes a region twice: as it was, for when its test passes, and as a cold copy that asks the slow
// path about each access and leaves out those that it denies.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "instrument/bounds/bounds_tests.h"
#include "instrument/races/observation_writer.h"

namespace cudaguard::instrument {

class RegionWriter {
 public:
  // `launch_is_in_frame`: the Frame already holds the launch and the arrays.
  RegionWriter(const Function& function, const Values& values, const CheckPlan& plan,
               BoundsTests& tests, CodeWriter& out, ObservationWriter& observation,
               bool launch_is_in_frame, bool keeps_lock_step);

  void Write(const Region& region, std::span<const size_t> statements);

  // Branches to `target` if the predicate holds, in a warp-wide place for any thread. `lanes`
  // is from LanesInStep, or empty for those that are together now.
  void BranchIfFailed(const std::string& failed, bool warp_wide, const std::string& target,
                      const std::string& lanes = "");
  // Adds to `failed`, which may be empty, that the thread is being observed.
  std::string OrObserved(const std::string& failed);
  void StoreLaunch();

  // The declaration of what the cold copies point the slow path to; empty if there are none.
  std::string DescriptorTable() const;

  // Around code in which lanes may part ways. Both write nothing unless lock step is to be kept.
  std::string LanesInStep();
  void Reconverge(const std::string& lanes);

 private:
  std::string AnyInWarp(const std::string& predicate);
  void StoreGroup(const Subject& subject, size_t index);
  void StoreDescriptors(const std::vector<Subject>& subjects);
  std::vector<Reg> ChooseRegistersToPark(const std::vector<Reg>& live, const Region& region) const;
  void WithParked(const std::vector<Reg>& live, const Region& region,
                  absl::FunctionRef<void()> call);
  // Returns the bits of Frame::denied that stand for each statement.
  std::map<size_t, uint64_t> AskSlowPath(const Region& region,
                                         const std::vector<Subject>& subjects);
  void Log(size_t statement);
  void WriteUnlessDenied(const Statement& statement, const std::string& denied);

  const Function& function_;
  const Values& values_;
  const CheckPlan& plan_;
  BoundsTests& tests_;
  CodeWriter& out_;
  ObservationWriter& observation_;
  const bool launch_is_in_frame_;
  const bool keeps_lock_step_;
  const std::string table_name_;
  std::vector<AccessDescriptor> descriptors_;
};

}  // namespace cudaguard::instrument
