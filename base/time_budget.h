#pragma once

#include <algorithm>
#include <chrono>

namespace cudaguard {

// Keeps optional work to a share of the elapsed time, after an initial allowance that short
// programs never use up. Not thread-safe.
class TimeBudget {
 public:
  using Clock = std::chrono::steady_clock;

  TimeBudget(Clock::duration allowance, int percent)
      : allowance_(allowance), percent_(percent), credit_(allowance) {}

  bool Available(Clock::time_point now = Clock::now()) {
    credit_ = std::min(allowance_, credit_ + (now - refilled_at_) * percent_ / 100);
    refilled_at_ = now;
    return credit_ > Clock::duration::zero();
  }

  void Spend(Clock::duration time) { credit_ -= time; }

 private:
  Clock::duration allowance_;
  int percent_;
  Clock::duration credit_;
  Clock::time_point refilled_at_ = Clock::now();
};

}  // namespace cudaguard
