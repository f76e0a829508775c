#include "instrument/sass/matrix_reach.h"

#include <vector>

namespace cudaguard::instrument::sass {
namespace {

constexpr int kSwizzleShift = 30, kLeadingShift = 16, kFieldMask = 0x3fff;
constexpr int kNoSwizzle = 0, kWidestSwizzle = 1, kNarrowestSwizzle = 3;

// The last 16 bytes are at start + strides * stride + leads * leading offset + rest.
struct LastUnit {
  int strides, leads, rest;
};

// A matrix is made of blocks of 8 by 16 bytes, two along K and rows / 8 along the other side.
LastUnit LastUnitOf(const Matrix& matrix, int swizzle) {
  const int last_block = matrix.rows / 8 - 1;
  if (swizzle == kNoSwizzle) return {last_block, 1, 7};
  const int width = 16 >> swizzle;
  if (!matrix.is_transposed) return {last_block, 0, 7 * width + 1};
  return {1, last_block / width, 7 * width + last_block % width};
}

// `result` starts with the descriptor's second register. Bits above a field do no harm where they
// stay above it.
void WriteReachWith(int swizzle, const Access& access, int result, Assembler& out) {
  constexpr int kUnitShift = 4, kLineMask = (kFieldMask & ~7) << kUnitShift;
  const Source first = UniformRegister(access.uniform_base);
  const LastUnit last = LastUnitOf(access.matrix, swizzle);
  if (swizzle == kNoSwizzle) {
    out.MultiplyAdd(result, result, last.strides, kZero);
    out.BitAnd(result, result, Number(kFieldMask));
    out.Add(result, result, first);
    // Adds its two halves.
    out.MultiplyAdd(result, result, (1 << kLeadingShift) + 1, kZero);
    out.ShiftRight(result, result, Number(kLeadingShift));
  } else if (last.leads == 0) {
    out.MultiplyAdd(result, result, last.strides, kZero);
    out.Add(result, result, first);
  } else {
    out.Move(result, first);
    out.ShiftRight(result, result, Number(kLeadingShift));
    out.MultiplyAdd(result, result, last.leads, kZero);
    out.Add(result, result, UniformRegister(access.uniform_base + 1));
    out.Add(result, result, first);
  }
  out.StayInUnit();
  out.ShiftLeftAndAdd(result, result, kUnitShift,
                      Number((last.rest + access.matrix.advance) << kUnitShift));
  out.StayInUnit();
  out.BitAnd(result, result, Number(swizzle == kNoSwizzle ? kFieldMask << kUnitShift : kLineMask));
  if (swizzle == kNoSwizzle) out.Add(result, result, Number((1 << kUnitShift) - 1));
}

}  // namespace

void WriteUsualReach(const Access& access, int result, int applies, Assembler& out) {
  out.Move(result, UniformRegister(access.uniform_base + 1));
  out.TestSigned(applies, result, Compare::kGreaterOrEqual,
                 Number(kWidestSwizzle << kSwizzleShift));
  out.Overlap();
  WriteReachWith(kWidestSwizzle, access, result, out);
}

void WriteReach(const Access& access, int result, int spare, Assembler& out) {
  std::vector<size_t> done;
  out.Move(result, UniformRegister(access.uniform_base + 1));
  for (int swizzle = kNarrowestSwizzle; swizzle > kNoSwizzle; --swizzle) {
    out.Test(spare, result, Compare::kLess, Number(int64_t{swizzle} << kSwizzleShift));
    const size_t other = out.BranchIfAll(spare);
    WriteReachWith(swizzle, access, result, out);
    done.push_back(out.Branch());
    out.Land(other);
  }
  WriteReachWith(kNoSwizzle, access, result, out);
  for (const size_t branch : done) out.Land(branch);
}

}  // namespace cudaguard::instrument::sass
