#include "blas/reproducer.h"

#include <cstring>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "blas/call_operands.h"
#include "blas/explain.h"

namespace cudaguard::blas {
namespace {

constexpr char kProgram[] =
    R"(// $0 faults in this call, though every operand is inside its allocation:
//   $1
// Build it with: nvcc THIS_FILE -lcublas -lcuda
#include <cublas_v2.h>
#include <cuda.h>

#include <cstdio>
#include <cstdlib>

#define CHECK(call) if (int e = (call)) std::printf("%s gave %d\n", #call, e), std::exit(2)

struct Pointer {
  void* address;
  template <typename T> operator T*() const { return static_cast<T*>(address); }
};

// Zeroed memory that lies in its pages as `original` did, with unmapped pages on both sides.
char* Allocate(size_t original, size_t size) {
  CUmemAllocationProp kind = {};
  kind.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  kind.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  size_t page = 0;
  CHECK(cuMemGetAllocationGranularity(&page, &kind, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
  const size_t offset = original % page, mapped = (offset + size + page - 1) / page * page;
  const size_t gap = size_t{1} << 30;
  CUdeviceptr range = 0;
  CUmemGenericAllocationHandle memory = 0;
  const CUmemAccessDesc access = {kind.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CHECK(cuMemAddressReserve(&range, gap + mapped + gap, 0, 0, 0));
  CHECK(cuMemCreate(&memory, mapped, &kind, 0));
  CHECK(cuMemMap(range + gap, mapped, 0, memory, 0));
  CHECK(cuMemSetAccess(range + gap, mapped, &access, 1));
  CHECK(cuMemsetD8(range + gap, 0, mapped));
  return reinterpret_cast<char*>(range + gap + offset);
}

int main() {
  CHECK(cudaFree(nullptr));
  cublasHandle_t handle;
  CHECK(cublasCreate(&handle));
$2
  const int status = $3($4);
  const cudaError_t error = cudaDeviceSynchronize();
  std::printf("cuBLAS status %d, then %s\n", status, cudaGetErrorName(error));
  return status != 0 || error != cudaSuccess;
}
)";

bool IsHostInput(const Operand& operand) {
  return operand.Is(kOnHost) && !operand.Is(kWritten) && !operand.Is(kCopied);
}

std::string Spell(const Arguments& arguments, Parameter parameter) {
  const auto [name, role, step, stride, element_type] = kParameters[parameter];
  const auto as = [&](const char* type) {
    return absl::StrCat(type, "(", arguments[parameter], ")");
  };
  if (parameter == Parameter::computeType) return as("cublasComputeType_t");
  // clang-format off
  switch (role) {
    case Role::kHandle: return name;
    case Role::kOperation: return as("cublasOperation_t");
    case Role::kFill: return as("cublasFillMode_t");
    case Role::kSide: return as("cublasSideMode_t");
    case Role::kDiagonal: return as("cublasDiagType_t");
    case Role::kDataType: return as("cudaDataType");
    case Role::kSetting: return as(parameter == Parameter::algo ? "cublasGemmAlgo_t" : "int");
    case Role::kSize: case Role::kStep: case Role::kLong: return absl::StrCat(arguments[parameter]);
    default: return absl::StrCat("Pointer{", name, "_}");
  }
  // clang-format on
}

}  // namespace

Scalars CopyScalars(const Operands& operands, bool on_device) {
  Scalars scalars{on_device};
  size_t count = 0;
  for (const Operand& operand : operands) {
    if (!IsHostInput(operand) || count == scalars.values.size()) continue;
    std::memcpy(scalars.values[count++].data(), reinterpret_cast<const void*>(operand.address),
                operand.element.bits / 8);
  }
  return scalars;
}

std::string WriteReproducer(const Arguments& arguments, const Scalars& scalars,
                            const std::string& library,
                            absl::FunctionRef<std::optional<Extent>(uint64_t)> allocation_at) {
  if (!arguments.Has(Parameter::handle) || arguments.Has(Parameter::group_count)) return "";
  std::string setup;
  if (scalars.on_device)
    setup += "  CHECK(cublasSetPointerMode(handle, CUBLAS_POINTER_MODE_DEVICE));\n";
  std::map<uint64_t, size_t> allocations;
  size_t inputs = 0;
  const Operands operands = OperandsOf(arguments, scalars.on_device).value_or(Operands());
  if (operands.size() != arguments.signature->rules().size()) return "";
  for (const Operand& operand : operands) {
    if (operand.Is(kPointerArray)) return "";
    if (operand.Is(kOnHost)) {
      std::array<uint64_t, 2> bits{};
      if (IsHostInput(operand) && inputs < scalars.values.size()) bits = scalars.values[inputs++];
      absl::StrAppendFormat(&setup, "  alignas(16) unsigned long long %s_[6] = {%#x, %#x};\n",
                            operand.name, bits[0], bits[1]);
      continue;
    }
    const std::optional<Extent> allocation = allocation_at(operand.address);
    if (!allocation) return "";
    const auto [entry, is_new] = allocations.try_emplace(allocation->begin, allocations.size());
    if (is_new) {
      absl::StrAppendFormat(&setup, "  char* allocation%d = Allocate(%#x, %d);\n", entry->second,
                            allocation->begin, allocation->bytes);
    }
    absl::StrAppendFormat(&setup, "  char* %s_ = allocation%d + %d;  // Needs %s.\n", operand.name,
                          entry->second, operand.address - allocation->begin,
                          DescribeExtent(operand));
  }
  const std::string list = absl::StrJoin(
      arguments.signature->words(), ", ",
      [&](std::string* out, Parameter parameter) { *out += Spell(arguments, parameter); });
  return absl::Substitute(kProgram, library, DescribeCall(arguments), setup,
                          arguments.signature->api(), list);
}

}  // namespace cudaguard::blas
