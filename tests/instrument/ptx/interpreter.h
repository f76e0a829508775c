// Runs one thread of a kernel on the host. It knows the instructions that the tests, the
// rewriter and the slow path use, and throws on the rest.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "instrument/ptx/ptx.h"

namespace cudaguard::instrument {

class Interpreter {
 public:
  // Global addresses from here on stand for the program's buffers, and those below are the host's.
  static constexpr uint64_t kDeviceBase = uint64_t{1} << 48;
  static constexpr uint64_t kSharedBase = 1024;

  explicit Interpreter(const std::string& ptx);

  // Runs the module's last kernel.
  void Run(std::vector<uint8_t> parameters);

  uint32_t thread = 0;
  uint32_t dynamic_shared_bytes = 0;
  // Sees each access that has a source line. If it says no, a store is dropped and a load gives 0.
  std::function<bool(int line, uint64_t address, uint32_t size)> allows;

  // Sparse; bytes never written read as a hash of their address.
  std::map<uint64_t, uint8_t> device_memory, shared_memory;
  int slow_path_calls = 0;
  int steps = 0;

 private:
  class Activation;

  std::string text_;
  Module module_;
  NameMap<const Function*> functions_;
  NameMap<uint64_t> addresses_;
  NameMap<std::vector<uint32_t>> tables_;
  std::vector<uint8_t> parameters_, local_memory_;
  uint64_t shared_end_ = kSharedBase;
};

}  // namespace cudaguard::instrument
