// A library with its own runtime. Opened with RTLD_DEEPBIND, it reaches the driver past the hooks.
__global__ void DeepPoke(int* data, long index) { data[index] = 1; }

extern "C" __attribute__((visibility("default"))) void PokeFromLibrary(int* data, long index) {
  DeepPoke<<<1, 1>>>(data, index);
}
