// The kernels that the stand-in driver acts out.
extern "C" __global__ void store(char* base, long long offset) {
  base[static_cast<int>(offset)] = -1;  // STORE
}

extern "C" __global__ void load(const volatile char* base, long long offset) {
  static_cast<void>(base[static_cast<int>(offset)] + 0);  // LOAD
}
