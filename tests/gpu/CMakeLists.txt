if(NOT CUDAGUARD_GPU_PROGRAMS)
  return()
endif()
add_subdirectory(scenarios)

file(GLOB cases CONFIGURE_DEPENDS cases/*.cu)
foreach(source ${cases})
  cmake_path(GET source STEM name)
  file(STRINGS ${source} flags REGEX "^// flags:")
  string(REGEX MATCH "-G" debug "${flags}")
  cudaguard_program(case_${name} ${source} STATIC_CUDART OPTIONS ${debug}
                    LIBRARIES cublas cublasLt cuda)
endforeach()
