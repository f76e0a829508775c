// kind: none
// The importer is started without LD_PRELOAD, as a service or a program in another container is.
#include <cstdio>
#include <cstdlib>
#include <string>

int main(int argc, char** argv) {
  cudaIpcMemHandle_t handle;
  void* data;
  if (argc > 1 && argv[1] == std::string("import")) {
    if (fread(&handle, sizeof handle, 1, stdin) != 1) return 2;
    const cudaError_t opened = cudaIpcOpenMemHandle(&data, handle, cudaIpcMemLazyEnablePeerAccess);
    printf("open: %s\n", cudaGetErrorName(opened));
    return opened != cudaSuccess;
  }
  cudaMalloc(&data, 1000);
  cudaIpcGetMemHandle(&handle, data);
  FILE* importer = popen(("env -u LD_PRELOAD " + std::string(argv[0]) + " import").c_str(), "w");
  fwrite(&handle, sizeof handle, 1, importer);
  return pclose(importer) != 0;
}
