// Handlers for copies, memsets and textures. An asynchronous form also takes a stream.
#pragma once

#include <cuda.h>

#include <bit>
#include <tuple>
#include <type_traits>
#include <vector>

#include "calls/copies.h"
#include "calls/peer_copies.h"
#include "calls/textures.h"
#include "shim/hook.h"

namespace cudaguard {

// `pointer` is a CUdeviceptr or a host pointer.
template <typename Pointer>
CopyOperand Linear(Direction direction, Pointer pointer, uint64_t bytes, bool must_be_device) {
  return {.direction = direction,
          .address = std::bit_cast<uint64_t>(pointer),
          .width = bytes,
          .must_be_device = must_be_device};
}

template <typename Pointer>
inline constexpr bool kIsDevicePointer = std::is_same_v<Pointer, CUdeviceptr>;

template <typename... Args>
CopyCall CopyCallOf(const Call& call, Args... args) {
  if constexpr ((std::is_same_v<Args, CUstream> || ...)) {
    return {call.api, call.Resolve(std::get<CUstream>(std::tuple(args...))), true};
  } else {
    return {call.api, call.Resolve(nullptr), false};
  }
}

// Checks `operands`, then makes the call with `args`.
template <typename... Args>
CUresult CheckedCopy(const Call& call, std::span<const CopyOperand> operands, Args... args) {
  return Copy(CopyCallOf(call, args...), operands,
              [&](const CheckedOperands&) { return call.Forward(args...); });
}

// The same for a call that makes one copy and names no contexts.
template <typename... Args>
CUresult CheckedCopyOrPeerCopy(const Call& call, const CopyOperands& operands, Args... args) {
  const CopyCall copy = CopyCallOf(call, args...);
  return Copy(copy, operands, [&](const CheckedOperands& checked) {
    return NeedsPeerCopy(checked) ? CopyBetweenPeers(checked, copy.stream) : call.Forward(args...);
  });
}

// With two CUdeviceptr this is cuMemcpy, where either may be any kind of memory.
template <typename To, typename From, typename... Stream>
CUresult MemcpyLinear(const Call& call, To to, From from, size_t bytes, Stream... stream) {
  return CheckedCopyOrPeerCopy(call,
                               {Linear(Direction::kRead, from, bytes, !kIsDevicePointer<To>),
                                Linear(Direction::kWrite, to, bytes, !kIsDevicePointer<From>)},
                               to, from, bytes, stream...);
}

template <typename... Stream>
CUresult MemcpyDtoD(const Call& call, CUdeviceptr to, CUdeviceptr from, size_t bytes,
                    Stream... stream) {
  return CheckedCopyOrPeerCopy(
      call,
      {Linear(Direction::kRead, from, bytes, true), Linear(Direction::kWrite, to, bytes, true)}, to,
      from, bytes, stream...);
}

template <typename... Stream>
CUresult MemcpyPeer(const Call& call, CUdeviceptr to, CUcontext to_context, CUdeviceptr from,
                    CUcontext from_context, size_t bytes, Stream... stream) {
  const CopyOperand operands[] = {Linear(Direction::kRead, from, bytes, true),
                                  Linear(Direction::kWrite, to, bytes, true)};
  return CheckedCopy(call, operands, to, to_context, from, from_context, bytes, stream...);
}

template <typename From, typename... Stream>
CUresult MemcpyToArray(const Call& call, CUarray to, size_t offset, From from, size_t bytes,
                       Stream... stream) {
  const CopyOperand operands[] = {Linear(Direction::kRead, from, bytes, kIsDevicePointer<From>)};
  return CheckedCopy(call, operands, to, offset, from, bytes, stream...);
}

template <typename To, typename... Stream>
CUresult MemcpyFromArray(const Call& call, To to, CUarray from, size_t offset, size_t bytes,
                         Stream... stream) {
  const CopyOperand operands[] = {Linear(Direction::kWrite, to, bytes, kIsDevicePointer<To>)};
  return CheckedCopy(call, operands, to, from, offset, bytes, stream...);
}

template <typename Shape, typename... Stream>
CUresult MemcpyShaped(const Call& call, const Shape* copy, Stream... stream) {
  const CopyOperands operands = copy != nullptr ? OperandsOf(*copy) : CopyOperands();
  if constexpr (std::is_same_v<Shape, CUDA_MEMCPY3D_PEER>) {
    return CheckedCopy(call, operands, copy, stream...);
  } else {
    return CheckedCopyOrPeerCopy(call, operands, copy, stream...);
  }
}

inline std::vector<CopyOperand> OperandsOfBatch(const CUdeviceptr* to, const CUdeviceptr* from,
                                                const size_t* bytes, size_t count) {
  std::vector<CopyOperand> operands;
  for (size_t index = 0; index < count && to != nullptr && from != nullptr && bytes != nullptr;
       ++index) {
    operands.push_back(Linear(Direction::kRead, from[index], bytes[index], false));
    operands.push_back(Linear(Direction::kWrite, to[index], bytes[index], false));
  }
  return operands;
}

template <typename... Rest>
CUresult MemcpyBatch(const Call& call, CUdeviceptr* to, CUdeviceptr* from, size_t* bytes,
                     size_t count, Rest... rest) {
  return CheckedCopy(call, OperandsOfBatch(to, from, bytes, count), to, from, bytes, count,
                     rest...);
}

template <typename... Rest>
CUresult Memcpy3DBatch(const Call& call, size_t count, CUDA_MEMCPY3D_BATCH_OP* copies,
                       Rest... rest) {
  std::vector<CopyOperand> operands;
  for (const CUDA_MEMCPY3D_BATCH_OP& copy : std::span(copies, copies != nullptr ? count : 0)) {
    for (const CopyOperand& operand : OperandsOf(copy)) operands.push_back(operand);
  }
  return CheckedCopy(call, operands, count, copies, rest...);
}

inline CUresult MemcpyWithAttributes(const Call& call, CUdeviceptr to, CUdeviceptr from,
                                     size_t bytes, CUmemcpyAttributes* attributes,
                                     CUstream stream) {
  const CopyOperand operands[] = {Linear(Direction::kRead, from, bytes, false),
                                  Linear(Direction::kWrite, to, bytes, false)};
  return CheckedCopy(call, operands, to, from, bytes, attributes, stream);
}

inline CUresult Memcpy3DWithAttributes(const Call& call, CUDA_MEMCPY3D_BATCH_OP* copy,
                                       unsigned long long flags, CUstream stream) {
  return CheckedCopy(call, copy != nullptr ? OperandsOf(*copy) : CopyOperands(), copy, flags,
                     stream);
}

template <typename Value, typename... Stream>
CUresult Memset(const Call& call, CUdeviceptr to, Value value, size_t count, Stream... stream) {
  const CopyOperand operands[] = {{.direction = Direction::kWrite,
                                   .address = to,
                                   .width = count,
                                   .element_size = sizeof value,
                                   .must_be_device = true}};
  return CheckedCopy(call, operands, to, value, count, stream...);
}

template <typename Value, typename... Stream>
CUresult Memset2D(const Call& call, CUdeviceptr to, size_t pitch, Value value, size_t width,
                  size_t height, Stream... stream) {
  const CopyOperand operands[] = {{.direction = Direction::kWrite,
                                   .address = to,
                                   .width = width,
                                   .element_size = sizeof value,
                                   .height = height,
                                   .pitch = pitch,
                                   .must_be_device = true}};
  return CheckedCopy(call, operands, to, pitch, value, width, height, stream...);
}

inline CUresult TexObjectCreate(const Call& call, CUtexObject* texture,
                                const CUDA_RESOURCE_DESC* resource,
                                const CUDA_TEXTURE_DESC* sampling,
                                const CUDA_RESOURCE_VIEW_DESC* view) {
  if (resource != nullptr && !CheckTexture(call.api, *resource)) return CUDA_ERROR_INVALID_VALUE;
  return call.Forward(texture, resource, sampling, view);
}

}  // namespace cudaguard
