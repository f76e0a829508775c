#include "instrument/separable_cubin.h"

#include <algorithm>

#include "instrument/binary/compiler_constants.h"
#include "instrument/binary/cubin_subset.h"
#include "instrument/binary/raw_bytes.h"
#include "instrument/binary/relocations.h"
#include "instrument/sass/instruction_set.h"

namespace cudaguard::instrument {
namespace {

// Code finds the address of each variable in a slot of this constant bank.
constexpr int kAddressBank = 4;
constexpr uint64_t kSlotBytes = 8;
using Slots = absl::flat_hash_set<uint64_t>;

// Whether it means the same in every module, as printf does.
bool IsStateless(const Cubin::Symbol& symbol) {
  if (symbol.entry.st_shndx != SHN_UNDEF) return IsCompilerConstant(symbol.name);
  return GELF_ST_TYPE(symbol.entry.st_info) == STT_FUNC ||
         absl::StartsWith(symbol.name, ".nv.reservedSmem.");
}

// The code does not show who uses one, since its address may come from the driver's own bank.
bool HasConstantVariables(const Cubin& cubin) {
  constexpr absl::string_view kCurandTable = "__cr_lgamma_table";  // Its header never writes it.
  const Cubin::Section* bank = cubin.FindSection(".nv.constant3");
  return bank != nullptr && std::ranges::any_of(cubin.symbols(), [&](const Cubin::Symbol& symbol) {
           return symbol.entry.st_shndx == bank->index && symbol.entry.st_size != 0 &&
                  symbol.name != kCurandTable && !IsCompilerConstant(symbol.name);
         });
}

// Whether the code starts with a load of what it goes on to call. ptxas loads a function's address
// through an index register, which hides the slot.
bool LoadsCallee(absl::string_view code) {
  using namespace sass;
  constexpr size_t kFurthestCall = 256;
  const std::vector<Instruction> ahead =
      ReadArray<Instruction>(code.substr(0, kFurthestCall * sizeof(Instruction)));
  const int64_t loaded = ahead.front()[kResult];
  const auto next = std::find_if(ahead.begin() + 1, ahead.end(), [&](Instruction instruction) {
    return (instruction.is_control() && instruction.opcode() != kLepc) ||
           instruction[kResult] == loaded;
  });
  return next != ahead.end() && next->opcode() == kCallAbsolute && (*next)[kA] == loaded;
}

// Errs towards true.
bool ReadsAny(absl::string_view code, const Slots& slots) {
  using namespace sass;
  for (; const auto read = ReadAt<Instruction>(code, 0); code.remove_prefix(sizeof(Instruction))) {
    const Instruction instruction = *read;
    if (instruction[kConstantBank] != kAddressBank || !HasConstantForm(instruction)) continue;
    const int opcode = instruction.opcode();
    const bool is_direct =
        instruction[kHasUniform] == 0 &&
        (opcode == kLdc ? instruction[kA] == kZero : opcode == kUldc || opcode < kUniform);
    if (is_direct ? slots.contains(instruction[kConstantOffset] / kSlotBytes)
                  : opcode != kLdc || !LoadsCallee(code))
      return true;
  }
  return false;
}

// By the indices of their code.
absl::flat_hash_set<uint32_t> KernelsWithState(const Cubin& cubin,
                                               const std::vector<uint32_t>& owners) {
  absl::flat_hash_set<uint32_t> kernels;
  Slots slots;
  for (const Cubin::Section& section : cubin.sections()) {
    const uint32_t owner = owners[section.index];
    if (!HoldsRelocations(section) || absl::EndsWith(section.name, ".debug_frame")) continue;
    for (const Elf64_Rela& relocation : ReadRelocations(section)) {
      const size_t index = ELF64_R_SYM(relocation.r_info);
      const Cubin::Symbol target =
          index < cubin.symbols().size() ? cubin.symbols()[index] : Cubin::Symbol();
      const size_t home = target.entry.st_shndx;
      if (IsStateless(target) || (owner != 0 && home < owners.size() && owners[home] == owner))
        continue;
      if (owner != 0) {
        kernels.insert(owner);
      } else {
        slots.insert(relocation.r_offset / kSlotBytes);
      }
    }
  }
  for (const Cubin::Section& section : cubin.sections()) {
    if (owners[section.index] == section.index && !slots.empty() && ReadsAny(section.bytes, slots))
      kernels.insert(section.index);
  }
  return kernels;
}

}  // namespace

SeparableCubin::SeparableCubin(std::shared_ptr<const Cubin> cubin,
                               const std::function<bool(const std::string&)>& is_wanted)
    : cubin_(std::move(cubin)) {
  // Later cubins hold each kernel a second time, in a form that is not known.
  const sass::InstructionSet* set = sass::FindInstructionSet(cubin_->Sm());
  if (set == nullptr || set->generation >= sass::Generation::kBlackwell ||
      cubin_->header().e_type != ET_EXEC || HasConstantVariables(*cubin_) ||
      std::ranges::any_of(cubin_->symbols(), LaunchesFromDevice))
    return;
  owners_ = SectionOwners(*cubin_).value_or(std::vector<uint32_t>());
  if (owners_.empty()) return;
  const absl::flat_hash_set<uint32_t> with_state = KernelsWithState(*cubin_, owners_);
  for (const Cubin::Symbol& symbol : cubin_->symbols()) {
    const uint32_t code = symbol.entry.st_shndx;
    if (IsKernel(symbol) && code < owners_.size() && owners_[code] == code &&
        !with_state.contains(code) && is_wanted(std::string(symbol.name)))
      code_by_kernel_[symbol.name] = code;
  }
}

bool SeparableCubin::CanSeparate(const std::string& kernel) const {
  return code_by_kernel_.contains(kernel);
}

std::string SeparableCubin::Only(const std::string& kernel) const {
  return KeepKernels(*cubin_, owners_, {code_by_kernel_.at(kernel)}).value_or("");
}

std::string SeparableCubin::All() const {
  absl::flat_hash_set<uint32_t> kernels;
  for (const auto& [name, code] : code_by_kernel_) kernels.insert(code);
  return KeepKernels(*cubin_, owners_, kernels).value_or("");
}

}  // namespace cudaguard::instrument
