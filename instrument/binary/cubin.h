// Reads a cubin: the ELF file that holds machine code for one architecture.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "base/elf_file.h"

namespace cudaguard::instrument {

struct KernelResources {
  uint32_t registers = 0;
  uint32_t stack_bytes = 0;
  uint64_t static_shared_bytes = 0;
  // Where its parameters start in their constant bank. They are aligned within the bank, so the
  // offset of a tensor map, say, differs from GPU to GPU.
  uint32_t parameter_base = 0;
};

class Cubin : public ElfFile {
 public:
  explicit Cubin(std::string bytes);

  using ElfFile::bytes;
  const std::vector<Symbol>& symbols() const { return symbols_; }

  // The architecture of the machine code, and that of the PTX it was made from; 0 if not stated.
  uint32_t Sm() const;
  uint32_t PtxSm() const;
  // The options that ptxas was given for it. Toolkits before 13 do not record them.
  std::string AssemblerOptions() const;

  std::map<std::string, KernelResources> Kernels() const;
  // The sizes of its __device__, __constant__ and __managed__ variables.
  std::map<std::string, uint64_t> Variables() const;

 private:
  std::vector<Symbol> symbols_;
};

// Whether it is a kernel that the cubin defines.
bool IsKernel(const Cubin::Symbol& symbol);
// Such launches would lack the parameter that checks add.
bool LaunchesFromDevice(const Cubin::Symbol& symbol);

}  // namespace cudaguard::instrument
