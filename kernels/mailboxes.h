// Reads the records that kernels leave in pinned host memory, and reports them. Thread-safe.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <vector>

#include "base/driver/context_state.h"
#include "base/mutex.h"
#include "instrument/device/abi.h"

namespace cudaguard {

// Owns one context's mailbox, which stays readable after a fault and a reset.
class MailboxReader : public ContextPart {
 public:
  explicit MailboxReader(ContextState& context);
  ~MailboxReader() override;
  void OnIdle() override { CollectWithExactCounts(); }
  void OnDestroyed() override { Settle(); }

  // Null if there was no memory for it.
  instrument::Mailbox* mailbox() const { return mailbox_; }
  // The device address of the context's instrument::Runtime, which has the exact counts.
  void SetRuntime(uint64_t address) { runtime_ = address; }

  // Takes no lock while the mailbox is empty.
  void Collect();
  void CollectWithExactCounts();
  // The same, once the context is idle: only then is it known which accesses to other allocations
  // were meant.
  void Settle();
  bool has_doubts() const { return has_doubts_; }
  bool ExplainFault();
  // Reports the assertion that failed, if a checked kernel has told of it.
  bool ExplainAssert();

 private:
  // Not locked if there is nothing to read.
  std::unique_lock<Mutex> LockAndCollect();
  void RaiseCount(size_t index, uint64_t count);
  void ReportRecord(const instrument::Record& record, uint64_t count);
  void CollectSightings();
  bool IsExplainedByRace(const instrument::Record& record) const;
  void SettleDoubts();
  void CountUnknown(uint64_t accesses);
  bool MustHaveFaulted(uint64_t address) const;

  ContextState& context_;
  instrument::Mailbox* mailbox_ = nullptr;
  std::atomic<uint64_t> runtime_ = 0;
  bool reads_host_memory_ = false;

  // Held while reporting, so that no synchronisation returns ahead of its findings.
  Mutex mutex_{LockRank::kMailbox};
  bool fault_explained_ = false;
  std::atomic<bool> has_doubts_ = false;
  std::vector<size_t> doubts_;  // The records that wait for Settle.
  uint64_t unknown_counted_ = 0, blocks_without_room_ = 0;
  std::vector<instrument::Record> sighted_;  // A verdict on each sighting so far.
  size_t sighted_settled_ = 0;
  std::optional<instrument::Record> last_call_;  // Of those that may be a failed assertion's.
  std::vector<uint64_t> counted_;  // How many accesses of each record have been reported.
};

// Reports what kernels have found so far. Cheap if that is nothing; works after a fault.
void CollectKernelFindings();

// Call after a wait. Reports the accesses to other allocations in each context that is idle now.
void SettleKernelFindings();
// Collects after a device fault. Returns whether a report explains the fault, as when we stopped
// a launch that kept failing, so that it needs no finding of its own.
bool CollectKernelFindingsAfterFault();

// The same after a failed assertion.
bool ReportFailedAssert();

// Collects with exact counts, for which it reads device memory. Call it before the summary.
void CountKernelFindings();

// Whether an error has been collected from any kernel.
bool AnyKernelHasFailed();

}  // namespace cudaguard
