#include "instrument/sass/assembler.h"

#include <utility>

namespace cudaguard::instrument::sass {
namespace {

constexpr int kBranchLatency = 5;
constexpr int kIssueLatency = 2;  // Until a scoreboard shows the instruction.
constexpr Field kCombine{74, 2}, kCompare{76, 4};

Instruction Binary(int opcode, int a, Source b, uint64_t high) {
  const Instruction instruction = Instruction(opcode, high).With(kForm, b.form).With(kA, a);
  if (b.form == Source::kConstant) return instruction.With(kConstantOffset, b.value);
  return instruction.With(kImmediate, b.value)
      .With(kHasUniform, b.form == Source::kUniformRegister);
}

Instruction Sum(int result, int a, Source b) {
  return Binary(kIadd3, a, b, 0x07ff'e0ff).With(kResult, result);
}

Instruction Memory(uint64_t low, uint64_t high, int address, int offset, Width width) {
  return Instruction(low, high)
      .With(kA, address)
      .With(kOffset, offset)
      .With(kSize, static_cast<int>(width));
}

Instruction Comparison(Instruction instruction, int result, Compare how, Combine combine) {
  return instruction.With(kPredicateResult, result)
      .With(kSecondPredicateResult, kTrue)
      .With(kCompare, static_cast<int>(how))
      .With(kCombine, combine.is_or)
      .With(kPredicate, combine.predicate);
}

}  // namespace

Assembler& Assembler::If(int predicate) {
  guard_ = predicate;
  return *this;
}

Assembler& Assembler::WaitFor(int64_t scoreboards) {
  wait_mask_ |= scoreboards;
  return *this;
}

void Assembler::Overlap() {
  code_.back() = code_.back().With(kStall, kIssueLatency).With(kKeepsWarp, 1);
  wait_mask_ = 0;
}

void Assembler::StayInUnit() {
  constexpr int kLatencyWithinUnit = 4;
  if (set_.ran_on_hardware) code_.back() = code_.back().With(kStall, kLatencyWithinUnit);
}

void Assembler::Emit(Instruction instruction, int stall) {
  code_.push_back(instruction.With(kGuard, std::exchange(guard_, kTrue))
                      .With(kStall, stall)
                      .With(kKeepsWarp, stall <= kIssueLatency || instruction.is_control())
                      .With(kWriteBoard, kNoScoreboard)
                      .With(kReadBoard, kNoScoreboard)
                      .With(kWaitMask, std::exchange(wait_mask_, 0)));
}

void Assembler::EmitAndAwait(Instruction instruction, Field board) {
  Emit(instruction, kIssueLatency);
  code_.back() = code_.back().With(board, scoreboard_);
  wait_mask_ = 1 << scoreboard_;
}

void Assembler::Copy(Instruction instruction) {
  code_.push_back(
      instruction.With(kWaitMask, instruction[kWaitMask] | std::exchange(wait_mask_, 0)));
}

void Assembler::Pause() { Emit(Instruction(0x918), 15); }

void Assembler::Move(int result, Source source) {
  if (source.form == Source::kConstant && !set_.has_constant_operands) {
    return LoadConstant(result, kZero, static_cast<int>(source.value), Width::k32);
  }
  Emit(Binary(kMov, 0, source, 0xf00).With(kResult, result), set_.register_latency);
}

void Assembler::Add(int result, int a, Source b, int carry) {
  Emit(Sum(result, a, b).With(kPredicateResult, carry), set_.register_latency);
}

void Assembler::AddWithCarry(int result, int a, Source b, int carry) {
  Emit(Sum(result, a, b).With({74, 1}, 1).With(kPredicate, carry), set_.register_latency);
}

void Assembler::Subtract(int result, int a, Source b, int no_borrow) {
  Emit(Sum(result, a, b).With({63, 1}, 1).With(kPredicateResult, no_borrow),
       set_.predicate_latency);
}

void Assembler::SubtractFrom(int result, int a, Source b) {
  Emit(Sum(result, a, b).With({72, 1}, 1), set_.register_latency);
}

void Assembler::AddToPair(int result, int a, int64_t number, int carry) {
  Add(result, a, Number(number), carry);
  AddWithCarry(result + 1, a + 1, Number(number >> 32), carry);
}

void Assembler::MultiplyAdd(int result, int a, Source factor, int addend) {
  Emit(Binary(kImad, a, factor, 0x078e'0200).With(kResult, result).With(kC, addend),
       set_.register_latency);
}

void Assembler::MultiplyAddToPair(int result, int a, Source factor, int addend) {
  Emit(Binary(kImadWide, a, factor, 0x078e'0000).With(kResult, result).With(kC, addend),
       set_.register_latency + 2);
}

void Assembler::MultiplyAddToUniformPair(int result, int a, int factor, int addend) {
  constexpr int kSwapsSources = 7;
  MultiplyAddToPair(result, a, UniformRegister(addend), factor);
  code_.back() = code_.back().With(kForm, kSwapsSources);
}

void Assembler::Logic(int result, int a, Source b, int table) {
  Emit(Binary(kLop3, a, b, 0x078e'00ff).With(kResult, result).With({72, 8}, table),
       set_.register_latency);
}

void Assembler::BitAnd(int result, int a, Source b) { Logic(result, a, b, 0xc0); }
void Assembler::BitOr(int result, int a, Source b) { Logic(result, a, b, 0xfc); }
void Assembler::BitXor(int result, int a, Source b) { Logic(result, a, b, 0x3c); }

void Assembler::ShiftLeft(int result, int a, Source bits) {
  Emit(Binary(kShf, a, bits, 0x06ff).With(kResult, result), set_.register_latency);
}

void Assembler::ShiftLeftAndAdd(int result, int a, int bits, Source b) {
  Emit(Binary(kLea, a, b, 0x078e'00ff).With(kResult, result).With({75, 5}, bits),
       set_.register_latency);
}

void Assembler::ShiftRight(int result, int a, Source bits, bool is_signed) {
  Emit(Binary(kShf, kZero, bits, is_signed ? 0x1'1400 : 0x1'1600).With(kResult, result).With(kC, a),
       set_.register_latency);
}

void Assembler::Test(int result, int a, Compare how, Source b, Combine combine) {
  Emit(Comparison(Binary(kIsetp, a, b, 0x70), result, how, combine), set_.predicate_latency);
}

void Assembler::TestSigned(int result, int a, Compare how, Source b) {
  Test(result, a, how, b);
  code_.back() = code_.back().With({73, 1}, 1);
}

void Assembler::TestPair(int result, int a, Compare how, Source b, Combine combine, int spare) {
  if (!set_.has_fast_doubles && spare != kTrue) {
    constexpr Field kLowerHalves{68, 4};
    constexpr uint64_t kSignedAndExtended = 0x300;
    const int guard = guard_;
    Emit(Comparison(Binary(kIsetp, a, b, 0x70), spare, how, {}), set_.register_latency);
    const Source upper = {b.form, b.value + (b.form == Source::kConstant ? 4 : 1)};
    return If(guard).Emit(
        Comparison(Binary(kIsetp, a + 1, upper, kSignedAndExtended), result, how, combine)

            .With(kLowerHalves, spare),
        set_.predicate_latency);
  }
  constexpr int kConstantAsThird = 3;
  Instruction test = Comparison(Binary(kDsetp, a, b, 0), result, how, combine);
  if (b.form == Source::kConstant) test = test.With(kForm, kConstantAsThird);
  Emit(test, set_.double_latency);
  if (set_.has_fast_doubles) return;
  code_.back() = code_.back().With(kWriteBoard, scoreboard_);
  wait_mask_ = 1 << scoreboard_;
}

void Assembler::SetPredicate(int result, int a, int b) {
  Emit(Instruction(0x81c, 0x70'1070)
           .With(kPredicateResult, result)
           .With(kPredicate, a)
           .With({77, 4}, b),
       set_.predicate_latency);
}

void Assembler::CopyUniformPredicate(int result, int uniform) {
  SetPredicate(result, kTrue);
  code_.back() = code_.back().With({67, 1}, 1).With({68, 4}, uniform);
}

void Assembler::SavePredicates(int result, int mask) {
  Emit(Binary(kP2R, kZero, Number(mask), 0).With(kResult, result), set_.register_latency);
}

void Assembler::RestorePredicates(int source, int mask) {
  Emit(Binary(kR2P, source, Number(mask), 0), set_.predicate_latency);
}

void Assembler::ReadSpecial(int result, Special first, int index) {
  EmitAndAwait(
      Instruction(0x919).With(kResult, result).With({72, 8}, static_cast<int>(first) + index),
      kWriteBoard);
}

void Assembler::LoadConstant(int result, int index, int offset, Width width) {
  EmitAndAwait(
      Memory(0xb82, 0, index, 0, width).With(kResult, result).With(kConstantOffset, offset),
      kWriteBoard);
}

void Assembler::LoadLocal(int result, int address, int offset, Width width) {
  EmitAndAwait(Memory(0x983, 0x10'0000, address, offset, width).With(kResult, result), kWriteBoard);
}

void Assembler::StoreLocal(int address, int offset, int value, Width width) {
  EmitAndAwait(Memory(0x387, 0x10'0000, address, offset, width).With(kB, value), kReadBoard);
}

void Assembler::LoadGlobal(int result, int address, int offset, Width width) {
  EmitAndAwait(Memory(0x381, 0x1e'e100, address, offset, width)
                   .With(kOrder, set_.weak_order)
                   .With(kResult, result),
               kWriteBoard);
}

void Assembler::StoreGlobal(int address, int offset, int value, Width width) {
  EmitAndAwait(Memory(0x386, 0x10'0100, address, offset, width)
                   .With(kOrder, set_.weak_order)
                   .With(kB, value),
               kReadBoard);
}

void Assembler::AtomicAdd(int result, int address, int offset, int value) {
  EmitAndAwait(Instruction(0x3a8, 0x1e'e1ff)
                   .With(kOrder, set_.device_order)
                   .With(kResult, result)
                   .With(kA, address)
                   .With(kOffset, offset)
                   .With(kB, value),
               kWriteBoard);
}

void Assembler::AtomicMaxOfPair(int address, int value) {
  EmitAndAwait(Instruction(0x3a8, 0x11e'e5ff)
                   .With(kOrder, set_.device_order)
                   .With(kResult, kZero)
                   .With(kA, address)
                   .With(kB, value),
               kReadBoard);
}

void Assembler::CompareAndSwapPair(int result, int address, int offset, int expected) {
  EmitAndAwait(Instruction(0x3a9, 0x1e'e500)
                   .With(kOrder, set_.device_order)
                   .With(kResult, result)
                   .With(kA, address)
                   .With(kOffset, offset)
                   .With(kB, expected)
                   .With(kC, expected + 2),
               kWriteBoard);
}

void Assembler::FenceSystem() {
  Emit(Instruction(0x992, 0x3000), set_.register_latency);
  Emit(Instruction(0x9ab), set_.register_latency);  // Waits until it has taken effect.
}

size_t Assembler::Branch(size_t target) {
  Emit(Instruction(0x947).With(kPredicate, kTrue), kBranchLatency);
  Aim(position() - 1, target);
  return position() - 1;
}

size_t Assembler::BranchIfAll(int predicate, int second) {
  If(predicate).Emit(Instruction(0x947).With({32, 1}, 1).With(kPredicate, second), kBranchLatency);
  return position() - 1;
}

size_t Assembler::BranchIfAny(int predicate) {
  BranchIfAll(predicate);
  code_.back() = code_.back().With({84, 1}, 1);
  return position() - 1;
}

void Assembler::Aim(size_t branch, size_t target) {
  code_[branch] = WithDistance(code_[branch], static_cast<int64_t>(target - branch - 1), set_);
}

void Assembler::Return(int offset) {
  Emit(Instruction(0x950, 0x03c0'0000).With(kA, offset), kBranchLatency);
  Aim(position() - 1, 0);
}

}  // namespace cudaguard::instrument::sass
