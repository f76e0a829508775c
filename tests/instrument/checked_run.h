// Rewrites a kernel and interprets it, real slow path included, playing the host's part.
#pragma once

#include <array>
#include <iosfwd>
#include <memory>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "instrument/device/abi.h"
#include "instrument/device/bounds_table.h"
#include "instrument/rewriter.h"
#include "tests/instrument/ptx/interpreter.h"

namespace cudaguard::instrument {

// A module whose kernel takes the 64-bit words a, b, c and n. These are in %a to %n, and %tid.x is
// in %t. Each line of `body` is a source line, counting from 1. `declarations` go before the
// kernel.
std::string KernelWith(const std::string& body, const std::string& declarations = "");

using Words = std::array<uint64_t, 4>;
std::vector<uint8_t> Pack(const Words& words);

class CheckedRun {
 public:
  static constexpr uint64_t kLaunch = 100;  // Its sequence.
  struct Report {
    int line;
    Verdict verdict;
    uint64_t count;
    bool operator==(const Report&) const = default;
    bool operator<(const Report& other) const {
      return std::tie(line, verdict) < std::tie(other.line, other.verdict);
    }
  };

  explicit CheckedRun(const std::string& ptx);

  // With a gibibyte of margin on both sides, and far from all others.
  uint64_t Allocate(uint64_t size);
  void Add(const BoundsTable::Entry& entry);
  std::set<Report> Launch(const Words& words);

  RewrittenModule module;
  Interpreter machine;
  BoundsTable table;
  NodeState* node = nullptr;
  uint32_t tag = 1;
  const std::unique_ptr<Mailbox> mailbox = std::make_unique<Mailbox>();
  const std::unique_ptr<Runtime> runtime = std::make_unique<Runtime>();

 private:
  RootBounds BoundsOf(uint64_t root) const;

  std::vector<BoundsTable::Entry> entries_;
};

std::ostream& operator<<(std::ostream& out, const CheckedRun::Report& report);

}  // namespace cudaguard::instrument
