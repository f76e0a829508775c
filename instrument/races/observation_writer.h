// Writes what a sampled block does beyond the others: see device/observation.h. All of it is cold
// code, behind one predicate.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "instrument/device/observation.h"
#include "instrument/ptx/accesses.h"
#include "instrument/ptx/code_writer.h"
#include "instrument/ptx/values.h"

namespace cudaguard::instrument {

// Whether the observer can be told of it. It may yet turn out not to be in shared memory.
bool IsObservable(const Statement& statement, const Access& access);

class ObservationWriter {
 public:
  // `add_site` numbers a statement for reports. `frame` is the register with the Frame's address.
  ObservationWriter(const Function& function, const Values& values, CodeWriter& out,
                    absl::string_view frame, bool has_shared_accesses,
                    std::function<uint32_t(const Statement&)> add_site);

  // Holds in a thread that is being observed.
  const std::string& observed();
  bool is_needed() const { return !observed_.empty(); }

  // Copies the statement at `index`, which is no access, with whatever the observer must know of
  // it.
  void Copy(size_t index);
  // For where the function's text ends.
  void WriteEnd();

  struct Logged {
    const Statement& statement;
    const Access& access;
    std::string address;  // A register, without the access's offset.
    SharedAccess facts;   // Its site and used elements.
    bool is_in_scalar;
  };
  // In cold code: before each access of a run, then after them all. The second returns whether to
  // call the observer, after which ReadObserved is due.
  void Log(const Logged& logged);
  bool CloseLog();
  void CallObserver(ObserverStep step);
  void ReadObserved();

  // `launch` is the LaunchHeader's parameter in a kernel, and empty in a device function.
  void WritePrologue(absl::string_view launch, const std::function<void()>& store_launch);
  // The declaration that the logs point to; empty if there are none.
  std::string Table() const;

 private:
  std::string Load(size_t field, int bits = 32);
  void Store(size_t field, const std::string& value, absl::string_view guard = "");
  std::string Runs(const Statement& statement);
  // Writes a branch to `hook`, which is cold, and back.
  void Detour(const Statement& statement, const std::function<void()>& hook);
  void Suspect(const std::string& condition, Verdict verdict, uint32_t site,
               const std::string& mask);
  void PassBlockBarrier(const Statement& barrier);
  void CopyWarpInstruction(size_t index);
  void CopyWithWarpGathered(const Statement& statement);
  void SuspectAbsentLane(const Statement& shuffle, const std::string& present);
  void CountCopyGroups(const Statement& statement);
  void Leave(const Statement& statement);
  std::string HashOfValue(const Statement& store, uint32_t size);

  const Function& function_;
  const Values& values_;
  CodeWriter& out_;
  const absl::string_view frame_;
  const bool has_shared_accesses_;
  const std::function<uint32_t(const Statement&)> add_site_;
  const std::vector<uint8_t> used_results_;
  const std::string table_name_;
  std::string observed_;
  std::string exit_label_;
  std::vector<SharedAccess> table_;
  size_t log_start_ = 0;
  size_t warp_hook_covers_ = 0;  // The statements before this index need no hook of their own.
};

}  // namespace cudaguard::instrument
