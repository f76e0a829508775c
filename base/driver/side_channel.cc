#include "base/driver/side_channel.h"

#include <algorithm>
#include <cstring>
#include <mutex>
#include <vector>

#include "base/driver/context_state.h"
#include "base/driver/driver.h"
#include "base/mutex.h"

namespace cudaguard {
namespace {

// Copies go through pinned memory, so a batch costs one wait and needs no multiprocessor.
constexpr uint64_t kStagingBytes = 1 << 20;

class Channel : public ContextPart {
 public:
  explicit Channel(ContextState& /*context*/) {}

  CUresult Copy(std::span<const Transfer> transfers, bool upload) {
    const std::lock_guard lock(mutex_);
    upload_ = upload;
    used_ = 0;
    arrivals_.clear();
    result_ = Open();
    for (const Transfer& transfer : transfers) Split(transfer);
    Flush();
    return result_;
  }

 private:
  struct Arrival {
    void* to;
    const char* from;
    uint64_t bytes;
  };

  CUresult Open() {
    if (stream_ == nullptr) {
      const CUresult result = CUDAGUARD_DRIVER(cuStreamCreate)(&stream_, CU_STREAM_NON_BLOCKING);
      if (result != CUDA_SUCCESS) return result;
    }
    if (staging_ != nullptr) return CUDA_SUCCESS;
    return CUDAGUARD_DRIVER(cuMemHostAlloc)(&staging_, kStagingBytes, 0);
  }

  void Split(const Transfer& whole) {
    if (whole.bytes == 0) return;
    const uint64_t rows_at_once = std::max<uint64_t>(1, kStagingBytes / whole.bytes);
    for (uint64_t row = 0; row < whole.rows; row += rows_at_once) {
      for (uint64_t done = 0; done < whole.bytes; done += kStagingBytes) {
        Enqueue({.device_address = whole.device_address + row * whole.pitch + done,
                 .host = static_cast<char*>(whole.host) + row * whole.bytes + done,
                 .bytes = std::min(kStagingBytes, whole.bytes - done),
                 .rows = std::min(rows_at_once, whole.rows - row),
                 .pitch = whole.pitch});
      }
    }
  }

  void Enqueue(const Transfer& piece) {
    const uint64_t total = piece.bytes * piece.rows;
    if (used_ + total > kStagingBytes) Flush();
    if (result_ != CUDA_SUCCESS) return;
    char* staged = static_cast<char*>(staging_) + used_;
    used_ += total;
    if (upload_) {
      std::memcpy(staged, piece.host, total);
    } else {
      arrivals_.push_back({piece.host, staged, total});
    }
    result_ = piece.rows == 1 ? CopyRow(piece, staged) : CopyRows(piece, staged);
  }

  CUresult CopyRow(const Transfer& piece, char* staged) {
    const CUdeviceptr device = piece.device_address;
    return upload_ ? CUDAGUARD_DRIVER(cuMemcpyHtoDAsync)(device, staged, piece.bytes, stream_)
                   : CUDAGUARD_DRIVER(cuMemcpyDtoHAsync)(staged, device, piece.bytes, stream_);
  }

  CUresult CopyRows(const Transfer& piece, char* staged) {
    CUDA_MEMCPY2D copy{.srcMemoryType = upload_ ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE,
                       .srcHost = staged,
                       .srcDevice = piece.device_address,
                       .srcPitch = upload_ ? piece.bytes : piece.pitch,
                       .dstMemoryType = upload_ ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST,
                       .dstHost = staged,
                       .dstDevice = piece.device_address,
                       .dstPitch = upload_ ? piece.pitch : piece.bytes,
                       .WidthInBytes = piece.bytes,
                       .Height = piece.rows};
    return CUDAGUARD_DRIVER(cuMemcpy2DAsync)(&copy, stream_);
  }

  void Flush() {
    if (used_ == 0) return;
    const CUresult waited = CUDAGUARD_DRIVER(cuStreamSynchronize)(stream_);
    if (result_ == CUDA_SUCCESS) result_ = waited;
    for (const Arrival& arrival : arrivals_) std::memcpy(arrival.to, arrival.from, arrival.bytes);
    arrivals_.clear();
    used_ = 0;
  }

  Mutex mutex_{LockRank::kSideChannel};
  CUstream stream_ = nullptr;
  void* staging_ = nullptr;
  bool upload_ = false;
  uint64_t used_ = 0;
  std::vector<Arrival> arrivals_;
  CUresult result_ = CUDA_SUCCESS;
};

CUresult Copy(CUcontext context, std::span<const Transfer> transfers, bool upload) {
  if (transfers.empty()) return CUDA_SUCCESS;
  const std::shared_ptr<ContextState> state = ContextState::Of(context);
  const OwnCallScope scope(state->handle());
  return state->Part<Channel>().Copy(transfers, upload);
}

}  // namespace

CUresult Upload(CUcontext context, std::span<const Transfer> transfers) {
  return Copy(context, transfers, true);
}

CUresult Download(CUcontext context, std::span<const Transfer> transfers) {
  return Copy(context, transfers, false);
}

}  // namespace cudaguard
