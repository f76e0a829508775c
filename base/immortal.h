#pragma once

namespace cudaguard {

// The process-wide T, made on first use and never destroyed: CUDA calls arrive before `main` and
// after static destructors have run.
template <typename T>
T& Immortal() {
  static T* const instance = new T();
  return *instance;
}

}  // namespace cudaguard
