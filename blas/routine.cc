#include "blas/routine.h"

namespace cudaguard::blas {

// The table is compiled among the parameters' names, where they hide libc's index and y1.
namespace parameters {
namespace {

constexpr Types Uniform(cudaDataType type) { return {type, type, type}; }
constexpr Types kS = Uniform(CUDA_R_32F), kD = Uniform(CUDA_R_64F), kH = Uniform(CUDA_R_16F);
constexpr Types kC = Uniform(CUDA_C_32F), kZ = Uniform(CUDA_C_64F);
constexpr Types kCs = {CUDA_C_32F, CUDA_C_32F, CUDA_R_32F};
constexpr Types kZd = {CUDA_C_64F, CUDA_C_64F, CUDA_R_64F};
constexpr Types kHSH = {CUDA_R_16F, CUDA_R_16F, CUDA_R_32F};
constexpr Types kHSS = {CUDA_R_16F, CUDA_R_32F, CUDA_R_32F};
constexpr Types kTST = {CUDA_R_16BF, CUDA_R_16BF, CUDA_R_32F};
constexpr Types kTSS = {CUDA_R_16BF, CUDA_R_32F, CUDA_R_32F};
// Bytes, wherever the arguments name no other type.
constexpr Types kUntyped = Uniform(CUDA_R_8U);

constexpr OperandRule In(Parameter pointer) { return {.pointer = pointer}; }
constexpr OperandRule Out(Parameter pointer) { return In(pointer).With(kWritten); }

// Operands that several rows share.
using Rules = decltype(Routine::operands);
constexpr OperandRule kCopiedX = In(x).Forward(n).With(kCopied);
constexpr OperandRule kCopiedY = Out(y).Forward(n).With(kCopied);
constexpr OperandRule kCopiedA = In(A).Matrix(rows, cols).With(kCopied);
constexpr OperandRule kCopiedB = Out(B).Matrix(rows, cols).With(kCopied);
constexpr OperandRule kScaledX = In(x).Vector(n).Times(alpha);
constexpr OperandRule kScaledY = In(y).Vector(n).Times(alpha);
constexpr OperandRule kProductY = Out(y).Vector(n).With(kExclusive);
constexpr OperandRule kProductC = Out(C).Matrix(m, n).With(kExclusive);
constexpr OperandRule kRankKA = In(A).Matrix(n, k).By(trans).Times(alpha).With(kAlwaysLoaded);
constexpr OperandRule kRankKB = In(B).Matrix(n, k).By(trans).Times(alpha).With(kAlwaysLoaded);
constexpr OperandRule kRankKC = Out(C).Triangle(n).With(kExclusive);
constexpr OperandRule kSidedA = In(A).Triangle(m, n).By(side).Times(alpha);
constexpr OperandRule kPivots = In(pivots).Matrix(n, batchCount).With(kOptional);
constexpr OperandRule kInfo = Out(info).Vector(batchCount).With(kOptional);
constexpr Rules kBothWritten = {Out(x).AnyStep(n), Out(y).AnyStep(n)};
constexpr Rules kGemv = {In(A).Matrix(m, n).Times(alpha), In(x).Vector(n, m).By(trans).Times(alpha),
                         Out(y).Vector(m, n).By(trans).With(kExclusive)};
constexpr Rules kGemm = {In(A).Matrix(m, k).By(transa).Times(alpha).With(kAlwaysLoaded),
                         In(B).Matrix(k, n).By(transb).Times(alpha).With(kAlwaysLoaded), kProductC};

#define CUDAGUARD_LIST(...) \
  { __VA_ARGS__ }
#define CUDAGUARD_SYMBOL(name, types, form) {#name, types, Form::form},
#define CUDAGUARD_ROUTINE(symbols, parameters, ...) \
  {{symbols}, CUDAGUARD_LIST parameters, Rules{__VA_ARGS__}},
constexpr Routine kRoutines[] = {
#include "blas/routines.inc"
};

}  // namespace
}  // namespace parameters

std::span<const Routine> Routines() { return parameters::kRoutines; }

}  // namespace cudaguard::blas
