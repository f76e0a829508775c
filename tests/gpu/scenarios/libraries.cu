// NVIDIA's libraries at work on the program's memory.
#include <cublas_v2.h>
#include <dlfcn.h>

#include <cstdlib>
#include <vector>

#include "tests/gpu/scenarios/scenario.h"

constexpr cublasOperation_t kN = CUBLAS_OP_N, kT = CUBLAS_OP_T;

cublasHandle_t NewHandle() {
  cublasHandle_t blas = nullptr;
  CHECK(cublasCreate(&blas));
  return blas;
}

// In each call one operand is `x`, and needs all of its 60 elements.
template <typename T>
void CallEachRoutine(auto gemm, auto batched, auto gemv, auto axpy, auto scal, auto dot) {
  static const cublasHandle_t h = NewHandle();
  T *x = Zeroed<T>(60 - bug), *y = Zeroed<T>(200), *z = Zeroed<T>(200), one = {1}, host[60] = {};
  CHECK(gemm(h, kN, kT, 5, 6, 10, &one, y, 5, x, 6, &one, z, 5));                  // BUG
  CHECK(batched(h, kN, kN, 4, 5, 2, &one, y, 4, 8, z, 2, 10, &one, x, 4, 20, 3));  // BUG
  CHECK(gemv(h, kT, 4, 8, &one, x, 8, y, 1, &one, z, 1));                          // BUG
  CHECK(axpy(h, 2, &one, x, -59, y, 1));                                           // BUG
  CHECK(scal(h, 60, &one, x, 1));                                                  // BUG
  CHECK(dot(h, 60, y, 2, x, 1, host));                                             // BUG
  CHECK(cublasSetMatrix(6, 10, sizeof(T), host, 6, x, 6));                         // BUG
  CHECK(cublasGetMatrix(6, 10, sizeof(T), x, 6, host, 6));                         // BUG
  CHECK(cublasSetVector(60, sizeof(T), host, 1, x, 1));                            // BUG
  CHECK(cublasGetVector(60, sizeof(T), x, 1, host, 1));                            // BUG
  REQUIRE(cudaDeviceSynchronize() == cudaSuccess);
}

#define IN_PRECISION(T, P, dot)                                                       \
  CallEachRoutine<T>(cublas##P##gemm, cublas##P##gemmStridedBatched, cublas##P##gemv, \
                     cublas##P##axpy, cublas##P##scal, dot)

BUGGY(CommonRoutinesInFourPrecisions, "out-of-bounds-read|out-of-bounds-write") {
  IN_PRECISION(float, S, cublasSdot);             // BUG
  IN_PRECISION(double, D, cublasDdot);            // BUG
  IN_PRECISION(cuComplex, C, cublasCdotc);        // BUG
  IN_PRECISION(cuDoubleComplex, Z, cublasZdotu);  // BUG
}

BUGGY(OnlyTheProgramsLeaksAreListed, "leak", "leaks=1") {
  float *x, one = 1;
  CHECK(cudaMalloc(&x, 3 * 64 * 64 * sizeof(float)));  // BUG
  CHECK(cudaMemset(x, 0, 3 * 64 * 64 * sizeof(float)));
  CHECK(cublasSgemm(NewHandle(), kN, kN, 64, 64, 64, &one, x, 64, x, 64, &one, x + 4096, 64));
  if (!bug) CHECK(cudaFree(x));
}

BUGGY(CublasOnOneContextAfterAnother, "out-of-bounds-read|out-of-bounds-write") {
  for (int round = 0; round < 2; ++round) {
    const cublasHandle_t blas = NewHandle();
    const float two = 2;
    CHECK(cublasSscal(blas, 100 + (bug && round == 1), &two, Zeroed<float>(100), 1));  // BUG
    CHECK(cublasDestroy(blas));
    CHECK(cudaDeviceReset());
  }
}

template <typename... Arguments>
int Call(void* library, const char* name, Arguments... arguments) {
  return reinterpret_cast<int (*)(Arguments...)>(dlsym(library, name))(arguments...);
}

// Loaded by name, as NCCL is no part of the toolkit.
SCENARIO(NcclInOneProcess) {
  setenv("NCCL_SOCKET_IFNAME", "lo", 1);
  setenv("NCCL_IB_DISABLE", "1", 1);
  setenv("NCCL_RAS_ENABLE", "0", 1);
  void *nccl = dlopen("libnccl.so.2", RTLD_NOW), *communicator, *registration;
  if (nccl == nullptr) std::exit(77);
  const cudaStream_t stream = NewStream();
  const int device = 0, int32 = 2, sum = 0;
  const size_t count = 1000;
  int *in = Zeroed<int>(count), *out = Zeroed<int>(count);
  Fill<<<1, count, 0, stream>>>(in, 6);
  CHECK(Call(nccl, "ncclCommInitAll", &communicator, 1, &device));
  CHECK(Call(nccl, "ncclCommRegister", communicator, in, count * sizeof(int), &registration));
  CHECK(Call(nccl, "ncclAllReduce", in, out, count, int32, sum, communicator, stream));
  EXPECT(ValueAt(out + count - 1) == 6);
  Fill<<<1, count, 0, stream>>>(in, 7);
  CHECK(Call(nccl, "ncclGroupStart"));
  CHECK(Call(nccl, "ncclSend", in, count, int32, 0, communicator, stream));
  CHECK(Call(nccl, "ncclRecv", out, count, int32, 0, communicator, stream));
  CHECK(Call(nccl, "ncclGroupEnd"));
  EXPECT(ValueAt(out + count - 1) == 7);
  CHECK(Call(nccl, "ncclCommDeregister", communicator, registration));
  CHECK(Call(nccl, "ncclCommDestroy", communicator));
}

// For two ranks under Open MPI, whose handles are the addresses of its globals.
SCENARIO(MpiBetweenDeviceBuffers) {
  void* mpi = std::getenv("OMPI_COMM_WORLD_SIZE") ? dlopen("libmpi.so.40", RTLD_NOW | RTLD_GLOBAL)
                                                  : nullptr;
  if (mpi == nullptr) std::exit(77);
  void *world = dlsym(mpi, "ompi_mpi_comm_world"), *int32 = dlsym(mpi, "ompi_mpi_int");
  int rank = 0, round = 0;
  const auto pass_on = [&](int* data, int count) {
    Fill<<<count / 256, 256>>>(data, rank == 0 ? ++round : -++round);
    CHECK(cudaDeviceSynchronize());
    CHECK(rank == 0 ? Call(mpi, "MPI_Send", data, count, int32, 1, 0, world)
                    : Call(mpi, "MPI_Recv", data, count, int32, 0, 0, world, nullptr));
    EXPECT(ValueAt(data) == round && ValueAt(data + count - 1) == round);
    CHECK(cudaFree(data));
  };
  constexpr int kCounts[] = {256, 100 << 8, 5000 << 8, 5000 << 8};
  std::vector<int*> before_init;
  for (const int count : kCounts) before_init.push_back(Zeroed<int>(count));
  CHECK(Call(mpi, "MPI_Init", nullptr, nullptr));
  if (!Call(mpi, "MPIX_Query_cuda_support")) std::exit(77);
  CHECK(Call(mpi, "MPI_Comm_rank", world, &rank));
  for (size_t i = 0; i < before_init.size(); ++i) pass_on(before_init[i], kCounts[i]);
  for (const int count : kCounts) pass_on(Zeroed<int>(count), count);
  Fill<<<1, 100 + bug>>>(Zeroed<int>(100), 0);  // BUG
  CHECK(Call(mpi, "MPI_Finalize"));
}

// Beside this program's own runtime.
SCENARIO(OlderRuntimes) {
  for (const char* name : {"libcudart.so.11.0", "libcudart.so.12"}) {
    void* runtime = dlopen(name, RTLD_NOW);
    if (runtime == nullptr) std::exit(77);
    int* data;
    CHECK(Call(runtime, "cudaMalloc", &data, size_t{400}));
    CHECK(Call(runtime, "cudaMemset", data, 0, size_t{400} + bug));
    Fill<<<1, 100>>>(data, 3);
    EXPECT(ValueAt(data + 99) == 3);
    CHECK(Call(runtime, "cudaFree", data));
  }
}
