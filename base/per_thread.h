// State that each thread keeps for itself, so that a hot path need not take a shared lock.
#pragma once

#include <pthread.h>

#include <cstdint>
#include <utility>

#include "absl/container/flat_hash_map.h"

namespace cudaguard {

// The calling thread's T, made on first use. A plain thread_local would be destroyed before the
// CUDA calls that other destructors make, and would take its size out of every thread's stack.
template <typename T>
T& PerThread() {
  static thread_local T* instance = nullptr;
  if (instance == nullptr) [[unlikely]] {
    static const pthread_key_t key = [] {
      pthread_key_t created{};
      pthread_key_create(&created, [](void*) { delete std::exchange(instance, nullptr); });
      return created;
    }();
    instance = new T();
    pthread_setspecific(key, instance);
  }
  return *instance;
}

// Answers that hold until the `version` of their source changes. Not thread-safe.
template <typename Key, typename Value>
class VersionedCache {
 public:
  // Drops the answers of any other version, and returns whether this one was seen before.
  bool Advance(uint64_t version) {
    if (std::exchange(version_, version) == version) return true;
    answers_.clear();
    return false;
  }

  // Valid until the next change to the cache.
  const Value* Find(const Key& key) const {
    const auto found = answers_.find(key);
    return found != answers_.end() ? &found->second : nullptr;
  }

  void Put(const Key& key, Value value) {
    if (answers_.size() == kMostAnswers) answers_.clear();
    answers_.insert_or_assign(key, std::move(value));
  }

  // Read `version` before calling: an answer may be newer than its version, but never older.
  template <typename Compute>
  Value Get(uint64_t version, const Key& key, Compute compute) {
    Advance(version);
    if (const Value* known = Find(key)) return *known;
    Value value = compute();
    Put(key, value);
    return value;
  }

 private:
  static constexpr size_t kMostAnswers = 1 << 14;

  uint64_t version_ = 0;
  absl::flat_hash_map<Key, Value> answers_;
};

}  // namespace cudaguard
