#include "blas/extent.h"

#include <algorithm>
#include <utility>

namespace cudaguard::blas {
namespace {

// Holds a sum of two products of 64-bit values.
using Wide = __uint128_t;

Wide Magnitude(int64_t value) { return value < 0 ? 0 - static_cast<uint64_t>(value) : value; }

uint64_t Bytes(Wide elements, const Element& element) {
  const Wide bits = std::min(elements, Wide{kBeyondAddressSpace} * 8) * element.bits;
  return std::min((bits + 7) / 8, Wide{kBeyondAddressSpace});
}

Wide ElementsOfOneMember(const Operand& operand) {
  const Wide columns = operand.columns.value;
  if (operand.layout == Layout::kPacked) return columns * (columns + 1) / 2;
  const LastColumn last = LastColumnOf(operand);
  return last.index * Magnitude(operand.step.value) + last.length;
}

// `count` runs of `bytes` bytes, `pitch` apart, that the operand touches in full.
struct Runs {
  Wide begin, bytes, pitch, count;

  Wide end() const { return begin + (count - 1) * pitch + bytes; }
  // The first run that ends after `address`; `count` or more if none does.
  Wide FirstEndingAfter(Wide address) const {
    return address < begin + bytes ? 0 : (address - begin - bytes) / pitch + 1;
  }
};

Runs RunsOf(const Operand& operand) {
  const Wide bytes = Bytes(operand.rows.value, operand.element);
  const Wide pitch = Bytes(Magnitude(operand.step.value), operand.element);
  if (pitch == 0) return {operand.address, bytes, bytes, 1};
  const Wide count = operand.columns.value;
  if (pitch == bytes) return {operand.address, bytes * count, bytes * count, 1};
  return {operand.address, bytes, pitch, count};
}

bool IsRectangular(const Operand& operand) {
  return operand.element.bits >= 8 &&
         (operand.layout == Layout::kMatrix || operand.layout == Layout::kRowMajor ||
          operand.layout == Layout::kVector);
}

bool IsEmpty(const Operand& operand) {
  return operand.rows.value == 0 || operand.columns.value == 0 || operand.batch.value == 0;
}

}  // namespace

LastColumn LastColumnOf(const Operand& operand) {
  const int64_t last_row = operand.rows.value - 1;
  int64_t column = operand.columns.value - 1;
  if (operand.layout != Layout::kBand) return {column, static_cast<uint64_t>(last_row) + 1};
  // In a wide matrix the band leaves through the bottom before the last column.
  if (column - last_row > operand.above.value) column = last_row + operand.above.value;
  const int64_t past_diagonal = std::min(last_row - column, operand.below.value);
  return {column, static_cast<uint64_t>(operand.above.value) + past_diagonal + 1};
}

Extent ExtentOf(const Operand& operand) {
  if (IsEmpty(operand)) return {operand.address, 0};
  const Wide to_last_member = (operand.batch.value - 1) * Magnitude(operand.stride.value);
  const uint64_t before = operand.stride.value < 0 ? Bytes(to_last_member, operand.element) : 0;
  return {operand.address - std::min(before, operand.address),
          Bytes(to_last_member + ElementsOfOneMember(operand), operand.element)};
}

bool HasValidStep(const Operand& operand) {
  if (operand.layout == Layout::kVector || operand.layout == Layout::kPacked) return true;
  if (operand.step.value < 1) return false;
  if (operand.layout != Layout::kBand) return operand.step.value >= operand.rows.value;
  return operand.step.value - operand.below.value > operand.above.value;
}

Operand Member(Operand operand, int64_t index) {
  const uint64_t distance = Bytes(index * Magnitude(operand.stride.value), operand.element);
  operand.address += operand.stride.value < 0 ? 0 - distance : distance;
  operand.batch = {};
  return operand;
}

bool Overlap(const Operand& first, const Operand& second) {
  if (IsEmpty(first) || IsEmpty(second)) return false;
  // Another operand may lie in the half or the corners that these layouts leave untouched.
  if (!IsRectangular(first) || !IsRectangular(second)) {
    return first.address == second.address && first.layout != Layout::kBand &&
           second.layout != Layout::kBand;
  }
  Runs few = RunsOf(first), many = RunsOf(second);
  if (few.end() <= many.begin || many.end() <= few.begin) return false;
  if (few.count > many.count) std::swap(few, many);
  // With equal pitches the pattern repeats at once. Otherwise the limit keeps the call cheap.
  const Wide most_runs = few.pitch == many.pitch ? 2 : 256;
  const Wide start = few.FirstEndingAfter(many.begin);
  for (Wide run = start; run < std::min(few.count, start + most_runs); ++run) {
    const Wide begin = few.begin + run * few.pitch;
    const Wide other = many.FirstEndingAfter(begin);
    if (other >= many.count) return false;
    if (many.begin + other * many.pitch < begin + few.bytes) return true;
  }
  return false;
}

}  // namespace cudaguard::blas
