#include "blas/checks/find_library.h"

#include <dlfcn.h>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/loader.h"

namespace cudaguard::blas {

Library LibraryOf(const void* function) {
  const std::string path = ModulePathOf(function);
  Library library{.name = absl::StrCat("cuBLAS of unknown version (", path, ")")};
  void* module = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  if (module == nullptr) return library;
  const auto find = [module]<typename Function>(Function& found, const char* name) {
    found = reinterpret_cast<Function>(RealDlsym(module, name));
  };
  find(library.get_pointer_mode, "cublasGetPointerMode_v2");
  find(library.get_stream, "cublasGetStream_v2");
  find(library.get_layout_attribute, "cublasLtMatrixLayoutGetAttribute");
  find(library.get_matmul_attribute, "cublasLtMatmulDescGetAttribute");
  find(library.get_transform_attribute, "cublasLtMatrixTransformDescGetAttribute");

  decltype(&cublasGetProperty) get_property = nullptr;
  find(get_property, "cublasGetProperty");
  if (get_property == nullptr) find(get_property, "cublasLtGetProperty");
  if (get_property != nullptr) {
    for (const libraryPropertyType part : {MAJOR_VERSION, MINOR_VERSION, PATCH_LEVEL}) {
      get_property(part, &library.version[part]);
    }
    library.name = absl::StrCat("cuBLAS ", absl::StrJoin(library.version, "."));
  }
  dlerror();  // What the library lacks is no error of the program's.
  return library;
}

}  // namespace cudaguard::blas
