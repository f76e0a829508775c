// Reads the records that kernels leave in pinned host memory, and reports them. Thread-safe.
#pragma once

#include <atomic>
#include <cstdint>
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
  void OnDestroyed() override { Collect(); }

  // Null if there was no memory for it.
  instrument::Mailbox* mailbox() const { return mailbox_; }
  // The device address of the context's exact counts.
  void SetTallies(uint64_t address) { tallies_ = address; }

  // Takes no lock while the mailbox is empty.
  void Collect();
  void CollectWithExactCounts();
  bool ExplainFault();

 private:
  // Not locked if there is nothing to read.
  std::unique_lock<Mutex> LockAndCollect();
  void RaiseCount(size_t index, uint64_t count);
  void ReportRecord(const instrument::Record& record, uint64_t count);
  bool MustHaveFaulted(uint64_t address) const;

  ContextState& context_;
  instrument::Mailbox* mailbox_ = nullptr;
  std::atomic<uint64_t> tallies_ = 0;
  bool reads_host_memory_ = false;

  // Held while reporting, so that no synchronisation returns ahead of its findings.
  Mutex mutex_{LockRank::kMailbox};
  bool fault_explained_ = false;
  std::vector<uint64_t> counted_;  // How many accesses of each record have been reported.
};

// Reports what kernels have found so far. Cheap if that is nothing; works after a fault.
void CollectKernelFindings();

// The same after a device fault. Returns whether a report explains the fault, as when we stopped
// a launch that kept failing, so that it needs no finding of its own.
bool CollectKernelFindingsAfterFault();

// The same with exact counts, for which it reads device memory. Call it before the summary.
void CountKernelFindings();

// Whether an error has been collected from any kernel.
bool AnyKernelHasFailed();

}  // namespace cudaguard
