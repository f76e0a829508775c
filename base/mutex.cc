#include "base/mutex.h"

#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <thread>

#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#endif

namespace cudaguard {
namespace {

#ifdef CUDAGUARD_CHECK_LOCK_RANKS
constexpr bool kCheckRanks = true;
#else
constexpr bool kCheckRanks = false;
#endif

constinit thread_local HeldLocks held;

void BeforeLock(LockRank rank) {
  if (!kCheckRanks || held.MayTake(rank)) return;
  dprintf(STDERR_FILENO, "cudaguard: a lock of rank %d was taken out of order\n",
          static_cast<int>(rank));
  std::abort();
}

// abseil is not built with ThreadSanitizer, which therefore has to be told of each hand-over.
void AfterLock([[maybe_unused]] Mutex* mutex, LockRank rank) {
  if (kCheckRanks) held.Add(rank);
#ifdef __SANITIZE_THREAD__
  __tsan_acquire(mutex);
#endif
}

void BeforeUnlock([[maybe_unused]] Mutex* mutex, LockRank rank) {
  if (kCheckRanks) held.Remove(rank);
#ifdef __SANITIZE_THREAD__
  __tsan_release(mutex);
#endif
}

}  // namespace

void Mutex::lock() {
  BeforeLock(rank_);
  mutex_.Lock();
  AfterLock(this, rank_);
}

void Mutex::unlock() {
  BeforeUnlock(this, rank_);
  mutex_.Unlock();
}

void Mutex::lock_shared() {
  BeforeLock(rank_);
  mutex_.ReaderLock();
  AfterLock(this, rank_);
}

void Mutex::unlock_shared() {
  BeforeUnlock(this, rank_);
  mutex_.ReaderUnlock();
}

bool Mutex::try_lock_for(std::chrono::nanoseconds patience) {
  constexpr std::chrono::microseconds kPause(50);
  BeforeLock(rank_);
  if (!mutex_.TryLock()) {
    const auto deadline = std::chrono::steady_clock::now() + patience;
    do {
      if (std::chrono::steady_clock::now() >= deadline) return false;
      std::this_thread::sleep_for(kPause);
    } while (!mutex_.TryLock());
  }
  AfterLock(this, rank_);
  return true;
}

}  // namespace cudaguard
