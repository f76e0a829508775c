#include "calls/copy_operand.h"

#include "absl/strings/str_format.h"

namespace cudaguard {
namespace {

struct Side {
  CUmemorytype type;
  const void* host;
  CUdeviceptr device;
  uint64_t x, y, z, pitch, rows_per_slice;
};

void Add(CopyOperands& operands, Direction direction, const Side& side, const CUextent3D& extent) {
  if (side.type == CU_MEMORYTYPE_ARRAY) return;
  const uint64_t base =
      side.type == CU_MEMORYTYPE_HOST ? reinterpret_cast<uint64_t>(side.host) : side.device;
  // The driver takes 0 to mean tightly packed.
  const uint64_t pitch = side.pitch != 0 ? side.pitch : extent.width;
  const uint64_t rows = side.rows_per_slice != 0 ? side.rows_per_slice : extent.height;
  operands.push_back({.direction = direction,
                      .address = base + (side.z * rows + side.y) * pitch + side.x,
                      .width = extent.width,
                      .height = extent.height,
                      .pitch = pitch,
                      .depth = extent.depth,
                      .rows_per_slice = rows,
                      .must_be_device = side.type == CU_MEMORYTYPE_DEVICE});
}

template <typename Copy>
CopyOperands OperandsOf3D(const Copy& copy) {
  const CUextent3D extent{copy.WidthInBytes, copy.Height, copy.Depth};
  CopyOperands operands;
  Add(operands, Direction::kRead,
      {copy.srcMemoryType, copy.srcHost, copy.srcDevice, copy.srcXInBytes, copy.srcY, copy.srcZ,
       copy.srcPitch, copy.srcHeight},
      extent);
  Add(operands, Direction::kWrite,
      {copy.dstMemoryType, copy.dstHost, copy.dstDevice, copy.dstXInBytes, copy.dstY, copy.dstZ,
       copy.dstPitch, copy.dstHeight},
      extent);
  return operands;
}

template <typename Memset>
CopyOperands OperandsOfMemset(const Memset& memset) {
  return {{Direction::kWrite, memset.dst, memset.width, memset.elementSize, memset.height,
           memset.pitch}};
}

}  // namespace

uint64_t ExtentBytes(const CopyOperand& operand) {
  if (operand.width == 0 || operand.height == 0 || operand.depth == 0) return 0;
  uint64_t rows = 0;
  uint64_t last_row = 0;
  uint64_t bytes = 0;
  const bool overflow = __builtin_mul_overflow(operand.depth - 1, operand.rows_per_slice, &rows) ||
                        __builtin_add_overflow(rows, operand.height - 1, &rows) ||
                        __builtin_mul_overflow(rows, operand.pitch, &last_row) ||
                        __builtin_mul_overflow(operand.width, operand.element_size, &bytes) ||
                        __builtin_add_overflow(last_row, bytes, &bytes);
  return overflow ? UINT64_MAX : bytes;
}

std::string ExtentArithmetic(const CopyOperand& operand) {
  const uint64_t bytes = ExtentBytes(operand);
  if (bytes == UINT64_MAX) return "more bytes than 64 bits can count";
  const uint64_t width = operand.width * operand.element_size;
  if (operand.depth > 1) {
    return absl::StrFormat(
        "((depth - 1) * rows per slice + height - 1) * pitch + width = (%d * %d + %d) * %d + %d = "
        "%d bytes",
        operand.depth - 1, operand.rows_per_slice, operand.height - 1, operand.pitch, width, bytes);
  }
  if (operand.height > 1) {
    return absl::StrFormat("(height - 1) * pitch + width = %d * %d + %d = %d bytes",
                           operand.height - 1, operand.pitch, width, bytes);
  }
  return absl::StrFormat("%d bytes", bytes);
}

CopyOperands OperandsOf(const CUDA_MEMCPY2D& copy) {
  const CUextent3D extent{copy.WidthInBytes, copy.Height, 1};
  CopyOperands operands;
  Add(operands, Direction::kRead,
      {copy.srcMemoryType, copy.srcHost, copy.srcDevice, copy.srcXInBytes, copy.srcY, 0,
       copy.srcPitch, 0},
      extent);
  Add(operands, Direction::kWrite,
      {copy.dstMemoryType, copy.dstHost, copy.dstDevice, copy.dstXInBytes, copy.dstY, 0,
       copy.dstPitch, 0},
      extent);
  return operands;
}

CopyOperands OperandsOf(const CUDA_MEMCPY3D& copy) { return OperandsOf3D(copy); }

CopyOperands OperandsOf(const CUDA_MEMCPY3D_PEER& copy) { return OperandsOf3D(copy); }

// Beside an array the units are that array's elements; taking them as bytes never overstates.
CopyOperands OperandsOf(const CUDA_MEMCPY3D_BATCH_OP& copy) {
  CopyOperands operands;
  for (const auto& [direction, side] :
       {std::pair(Direction::kRead, copy.src), std::pair(Direction::kWrite, copy.dst)}) {
    if (side.type != CU_MEMCPY_OPERAND_TYPE_POINTER) continue;
    Add(operands, direction,
        {CU_MEMORYTYPE_UNIFIED, nullptr, side.op.ptr.ptr, 0, 0, 0, side.op.ptr.rowLength,
         side.op.ptr.layerHeight},
        copy.extent);
  }
  return operands;
}

CopyOperands OperandsOf(const CUDA_MEMSET_NODE_PARAMS& memset) { return OperandsOfMemset(memset); }

CopyOperands OperandsOf(const CUDA_MEMSET_NODE_PARAMS_v2& memset) {
  return OperandsOfMemset(memset);
}

}  // namespace cudaguard
