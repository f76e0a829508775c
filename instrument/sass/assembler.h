// Encodes the few instructions that checks are made of.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "instrument/sass/instruction.h"
#include "instrument/sass/instruction_set.h"

namespace cudaguard::instrument::sass {

// The second source of an arithmetic instruction.
struct Source {
  enum Form : uint8_t { kRegister = 1, kNumber = 4, kConstant = 5, kUniformRegister = 6 };
  Form form;
  int64_t value;
};
constexpr Source Register(int64_t number) { return {Source::kRegister, number}; }
constexpr Source Number(int64_t value) { return {Source::kNumber, value}; }
constexpr Source Constant(int64_t offset) { return {Source::kConstant, offset}; }
constexpr Source UniformRegister(int64_t number) { return {Source::kUniformRegister, number}; }

enum class Compare : uint8_t {
  kLess = 1,
  kEqual,
  kLessOrEqual,
  kGreater,
  kUnequal,
  kGreaterOrEqual
};
// What a comparison's result is combined with.
struct Combine {
  bool is_or = false;
  int predicate = kTrue;
};
constexpr Combine And(int predicate) { return {false, predicate}; }
constexpr Combine Or(int predicate) { return {true, predicate}; }

enum class Width : uint8_t { k32 = 4, k64 = 5, k128 = 6 };
enum class Special : uint8_t { kThreadX = 0x21, kBlockX = 0x25 };

// Appends to `code`. Each instruction is followed by enough of a stall, or a wait, for the next to
// use its result. With too short a stall bugs go unseen, or a borrowed register comes back wrong.
class Assembler {
 public:
  // `scoreboard` is one that the kernel does not count on.
  Assembler(std::vector<Instruction>& code, const InstructionSet& set, int scoreboard)
      : code_(code), set_(set), scoreboard_(scoreboard) {}

  size_t position() const { return code_.size(); }
  // These two apply to the next instruction.
  Assembler& If(int predicate);
  Assembler& WaitFor(int64_t scoreboards);
  // For when the next instruction does not need the last one's result. The one after a run of
  // such loads or stores waits for them all.
  void Overlap();
  // For when the last instruction and the next are both moves, sums, logic or integer comparisons.
  void StayInUnit();

  void Copy(Instruction instruction);
  void Pause();
  // The only one that takes a constant on every GPU.
  void Move(int result, Source source);
  void MoveStackTop(int result) { Move(result, Constant(set_.stack_top)); }
  void Add(int result, int a, Source b, int carry = kTrue);
  void AddWithCarry(int result, int a, Source b, int carry);
  void Subtract(int result, int a, Source b, int no_borrow);
  void SubtractFrom(int result, int a, Source b);  // `b` less `a`.
  // `result` and `a` are pairs, as they are for all that follows with "Pair" in its name.
  void AddToPair(int result, int a, int64_t number, int carry);
  void MultiplyAdd(int result, int a, Source factor, int addend);
  void MultiplyAdd(int result, int a, int64_t factor, int addend) {
    MultiplyAdd(result, a, Number(factor), addend);
  }
  void MultiplyAddToPair(int result, int a, Source factor, int addend);
  void MultiplyAddToPair(int result, int a, int64_t factor, int addend) {
    MultiplyAddToPair(result, a, Number(factor), addend);
  }
  void MultiplyAddToUniformPair(int result, int a, int factor, int addend);
  void BitAnd(int result, int a, Source b);
  void BitOr(int result, int a, Source b);
  void BitXor(int result, int a, Source b);
  void ShiftLeft(int result, int a, Source bits);
  void ShiftLeftAndAdd(int result, int a, int bits, Source b);
  void ShiftRight(int result, int a, Source bits, bool is_signed = false);
  // Unsigned.
  void Test(int result, int a, Compare how, Source b, Combine combine = {});
  void TestSigned(int result, int a, Compare how, Source b);
  // As doubles, which order addresses as integers do, and need no register for a carry. Whatever
  // has its top bit set is less than any address, or fails every test. Where doubles are slow, a
  // `spare` predicate lets integers do it.
  void TestPair(int result, int a, Compare how, Source b, Combine combine = {}, int spare = kTrue);
  // To whether both hold.
  void SetPredicate(int result, int a, int b = kTrue);
  void CopyUniformPredicate(int result, int uniform);
  void SavePredicates(int result, int mask);
  void RestorePredicates(int source, int mask);
  void ReadSpecial(int result, Special first, int index);

  void LoadConstant(int result, int index, int offset, Width width);
  void LoadLocal(int result, int address, int offset, Width width);
  void StoreLocal(int address, int offset, int value, Width width);
  void LoadGlobal(int result, int address, int offset, Width width);
  void StoreGlobal(int address, int offset, int value, Width width);
  void AtomicAdd(int result, int address, int offset, int value);
  void AtomicMaxOfPair(int address, int value);
  // `expected` starts four aligned registers: the old pair, then the new one.
  void CompareAndSwapPair(int result, int address, int offset, int expected);
  void FenceSystem();

  // These return the branch's position, for Land.
  size_t Branch(size_t target = 0);
  // Taken only if both hold in all active lanes, so the warp never splits.
  size_t BranchIfAll(int predicate, int second = kTrue);
  // Taken, by the whole warp, if it holds in any active lane. From Hopper on.
  size_t BranchIfAny(int predicate);
  void Land(size_t branch) { Aim(branch, position()); }
  void Aim(size_t branch, size_t target);
  // To the byte offset, from the kernel's start, in that pair.
  void Return(int offset);

 private:
  void Emit(Instruction instruction, int stall);
  void EmitAndAwait(Instruction instruction, Field board);
  void Logic(int result, int a, Source b, int table);

  std::vector<Instruction>& code_;
  const InstructionSet& set_;
  const int scoreboard_;
  int guard_ = kTrue;
  int64_t wait_mask_ = 0;
};

}  // namespace cudaguard::instrument::sass
