#include "tests/cublas_conformance/experiment.h"

#include <cublas_v2.h>
#include <cuda.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <list>

#include "absl/strings/match.h"
#include "blas/extent.h"

namespace cudaguard::blas {
namespace {

using Bytes = std::vector<uint8_t>;

void Require(CUresult result) {
  if (result == CUDA_SUCCESS) return;
  std::printf("CUDA error %d\n", result);
  std::fflush(stdout);
  std::_Exit(3);
}

bool IsNamed(const Operand& operand, absl::string_view name) { return operand.name == name; }

// Positive and near 1, so that every element shows in the result.
void Fill(const Operand& operand, int64_t largest_integer, Random& random, Bytes& bytes) {
  const absl::string_view type = operand.element.plural;
  const size_t size = std::clamp<size_t>(operand.element.part_bytes(), 1, 8);
  for (size_t i = 0; i < bytes.size() / size; ++i) {
    uint64_t bits = std::min(Between(random, 1, 3), largest_integer);
    const auto near_one = [&](uint64_t half, int mantissa_bits) {
      bits = half + Between(random, 0, (int64_t{2} << mantissa_bits) - 1);
    };
    if (absl::EndsWith(type, "floats")) size == 1 ? near_one(0x30, 3) : near_one(0x3f000000, 23);
    if (absl::EndsWith(type, "doubles")) near_one(0x3fe0000000000000, 52);
    if (absl::EndsWith(type, "halves")) near_one(0x3800, 10);
    if (absl::EndsWith(type, "bfloat16 values")) near_one(0x3f00, 7);
    if (operand.Is(kWritten) && !absl::EndsWith(type, "doubles") && bits <= 3) bits = 0x5a;
    if (operand.Is(kIndices)) bits = i % operand.rows.value + 1;
    if (IsNamed(operand, "param") && i == 0) {  // The flag -1: all four entries count.
      bits = size == 8          ? 0xbff0000000000000
             : size == 4        ? 0xbf800000
             : type == "halves" ? 0xbc00
                                : 0xbf80;
    }
    std::memcpy(&bytes[i * size], &bits, size);
  }
}

struct Buffer {
  Buffer(const Operand& described, Bytes initial)
      : operand(described), extent(ExtentOf(described).bytes), contents(std::move(initial)) {
    if (operand.Is(kOnHost)) {
      host.resize(contents.size());
      address = reinterpret_cast<uint64_t>(host.data());
    } else {
      Require(cuMemAlloc(&address, contents.size()));
    }
  }
  Buffer(const Buffer&) = delete;
  ~Buffer() {
    if (!operand.Is(kOnHost)) cuMemFree(address);
  }

  void Store() {
    if (operand.Is(kOnHost)) return void(std::ranges::copy(contents, host.begin()));
    Require(cuMemcpyHtoD(address, contents.data(), contents.size()));
  }
  Bytes Load() const {
    if (operand.Is(kOnHost)) return host;
    Bytes now(contents.size());
    Require(cuMemcpyDtoH(now.data(), address, now.size()));
    return now;
  }
  size_t element_bytes() const { return std::max(operand.element.bits / 8, 1U); }
  size_t last_element() const { return extent - element_bytes(); }

  Operand operand;
  size_t extent;
  Bytes contents, host;
  CUdeviceptr address = 0;
};

class Experiment {
 public:
  // Each buffer gets `tail` more bytes than it needs.
  Experiment(const Case& test, Random& random, size_t tail) : test_(test) {
    const auto add = [&](const Operand& operand) {
      Bytes bytes(ExtentOf(operand).bytes + tail);
      Fill(operand, test.largest_integer, random, bytes);
      return buffers.emplace_back(operand, std::move(bytes)).address;
    };
    for (Operand operand : test.operands) {
      if (ExtentOf(operand).bytes == 0) continue;
      if (!operand.Is(kPointerArray)) {
        addresses[operand.name] = add(operand);
        continue;
      }
      Bytes pointers(operand.batch.value * sizeof(uint64_t));
      operand.batch = {};
      for (size_t at = 0; at < pointers.size(); at += sizeof(uint64_t)) {
        const uint64_t member = add(operand);
        std::memcpy(&pointers[at], &member, sizeof member);
      }
      addresses[operand.name] =
          arrays.emplace_back(Operand{.name = operand.name}, pointers).address;
    }
  }

  Returned Run() {
    for (auto* list : {&buffers, &arrays}) std::ranges::for_each(*list, &Buffer::Store);
    Require(cuCtxSynchronize());
    const Returned returned = test_.call(addresses);
    Require(cuCtxSynchronize());
    return returned;
  }

  // Everything that a run produces.
  Bytes Outputs() {
    const Returned returned = Run();
    Bytes outputs(sizeof returned.value);
    std::memcpy(outputs.data(), &returned.value, outputs.size());
    for (const Buffer& buffer : buffers) {
      if (!buffer.operand.Is(kWritten)) continue;
      const Bytes now = buffer.Load();
      outputs.insert(outputs.end(), now.data(), now.data() + buffer.extent);
    }
    return outputs;
  }

  std::list<Buffer> buffers, arrays;
  Addresses addresses;

 private:
  const Case& test_;
};

bool Unsupported(const Returned& returned) {
  return returned.status == CUBLAS_STATUS_NOT_SUPPORTED ||
         returned.status == CUBLAS_STATUS_ARCH_MISMATCH;
}

Complaints StatusComplaints(const Returned& returned) {
  if (Unsupported(returned)) return std::nullopt;
  if (returned.status == 0) return std::vector<std::string>();
  return std::vector{"status " + std::to_string(returned.status)};
}

// Whether overwriting bytes [begin, end) of `buffer` with NaN, 0 or a huge value changes a result.
bool Matters(Experiment& experiment, Buffer& buffer, size_t begin, size_t end, const Bytes& usual) {
  const Bytes saved = buffer.contents;
  bool matters = false;
  for (const uint8_t byte : {0xff, 0x00, 0x7b}) {
    std::memset(&buffer.contents[begin], byte, end - begin);
    for (size_t at = begin; buffer.operand.Is(kIndices) && at < end; ++at) {
      buffer.contents[at] = at % sizeof(int) == 0;  // A pivot has to stay in range.
    }
    matters = matters || experiment.Outputs() != usual;
  }
  buffer.contents = saved;
  return matters;
}

}  // namespace

Complaints CheckExtents(const Case& test, Random& random) {
  constexpr size_t kTail = 4096;
  Experiment experiment(test, random, kTail);
  Complaints complaints = StatusComplaints(experiment.Run());
  if (!complaints || !complaints->empty()) return complaints;
  const Bytes usual = experiment.Outputs();
  std::vector<Bytes> after;
  for (const Buffer& buffer : experiment.buffers) after.push_back(buffer.Load());
  auto next = after.begin();
  for (Buffer& buffer : experiment.buffers) {
    const Operand& operand = buffer.operand;
    const auto complain = [&](const char* what) {
      complaints->push_back(operand.name + std::string(what));
    };
    const Bytes& now = *next++;
    const auto changed = [&](size_t begin, size_t end) {
      return std::memcmp(&now[begin], &buffer.contents[begin], end - begin) != 0;
    };
    if (!operand.Is(kWritten) && changed(0, buffer.extent)) complain(" is written");
    if (operand.Is(kLowerBound)) continue;
    if (changed(buffer.extent, now.size())) complain(" is written past its extent");
    if (Matters(experiment, buffer, buffer.extent, now.size(), usual)) {
      complain(" is read past its extent");
    }
    const bool touched = operand.Is(kWritten) ? changed(buffer.last_element(), buffer.extent)
                                              : Matters(experiment, buffer, buffer.last_element(),
                                                        buffer.extent, usual);
    if (!touched) complain(" has an unused last element");
  }
  return complaints;
}

Complaints CheckAccepted(const Case& test, Random& random) {
  return StatusComplaints(Experiment(test, random, 0).Run());
}

Complaints CheckRefused(const Case& test, Random& random) {
  Experiment experiment(test, random, 0);
  Complaints complaints = StatusComplaints(experiment.Run());
  if (!complaints) return complaints;
  for (const Operand& operand : test.operands) {
    const bool only_warned = operand.factor.name != nullptr &&
                             operand.factor.host_value == nullptr && !operand.Is(kAlwaysLoaded);
    if (operand.Is(kOnHost) || only_warned || ExtentOf(operand).bytes == 0) continue;
    const uint64_t shift = operand.Is(kPointerArray) ? 8 : std::max(operand.element.bits / 8, 1U);
    experiment.addresses[operand.name] += shift;
    if (experiment.Run().status != CUBLAS_STATUS_INVALID_VALUE) {
      complaints->push_back(operand.name + std::string(" was let through"));
    }
    experiment.addresses[operand.name] -= shift;
  }
  return complaints;
}

Returned RunOnce(const Case& test, Random& random, const Addresses& overrides) {
  Experiment experiment(test, random, 0);
  for (const auto& [name, address] : overrides) experiment.addresses[name] = address;
  return experiment.Run();
}

}  // namespace cudaguard::blas
