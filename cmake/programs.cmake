# The CUDA programs that examples, benchmarks and tests run under the preload.
if(CUDAGUARD_GPU_PROGRAMS)
  set(CMAKE_CUDA_ARCHITECTURES 90 CACHE STRING "GPUs to build the CUDA programs for, or native")
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
  enable_language(CUDA)
  set(CMAKE_CUDA_FLAGS_RELEASE "")
  set(CMAKE_CUDA_STANDARD 20)
  # Before 3.25.2, CMake does not know that nvcc has C++20.
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
endif()
add_custom_target(programs)

# cudaguard_program(NAME SOURCE... [SHARED] [STATIC_CUDART] [OPTIONS flag...] [LIBRARIES name...])
# Builds programs/NAME, or the library programs/libNAME.so, as a user would: with line information
# and without our own settings. One with a .cu source needs CUDAGUARD_GPU_PROGRAMS.
function(cudaguard_program name)
  cmake_parse_arguments(ARG "SHARED;STATIC_CUDART" "" "OPTIONS;LIBRARIES" ${ARGN})
  set(sources ${ARG_UNPARSED_ARGUMENTS})
  if(sources MATCHES "\\.cu(;|$)" AND NOT CUDAGUARD_GPU_PROGRAMS)
    return()
  endif()
  if(ARG_SHARED)
    add_library(${name} SHARED ${sources})
  else()
    add_executable(${name} ${sources})
  endif()
  add_dependencies(programs ${name})
  set(runtime Shared)
  if(ARG_STATIC_CUDART)
    set(runtime Static)
  endif()
  # CMake's own search path would lead to the toolkit's stub of the driver.
  set_target_properties(${name} PROPERTIES
    CUDA_RUNTIME_LIBRARY ${runtime}
    SKIP_BUILD_RPATH ON
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs)
  set(toolkit ${CUDAToolkit_LIBRARY_DIR})
  target_link_options(${name} PRIVATE -L${toolkit} -L${toolkit}/stubs
                      LINKER:--enable-new-dtags,--as-needed,-rpath,${toolkit})
  if(ARG_LIBRARIES MATCHES cudaguard_)
    set_target_properties(${name} PROPERTIES
      SKIP_BUILD_RPATH OFF BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN/../${CUDAGUARD_PRIVATE_DIR})
  endif()
  target_link_libraries(${name} PRIVATE cuda_headers Threads::Threads ${ARG_LIBRARIES} ${CMAKE_DL_LIBS})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_options(${name} PRIVATE -g ${ARG_OPTIONS})
  if(NOT -G IN_LIST ARG_OPTIONS)
    target_compile_options(${name} PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:-lineinfo>)
  endif()
endfunction()

# Leaves a program machine code only, so that its kernels get no inline checks.
function(cudaguard_omit_ptx name)
  list(TRANSFORM CMAKE_CUDA_ARCHITECTURES REPLACE "^([0-9]+)$" "\\1-real" OUTPUT_VARIABLE real)
  # Line information carries a copy of the PTX.
  get_target_property(options ${name} COMPILE_OPTIONS)
  list(FILTER options EXCLUDE REGEX lineinfo)
  set_target_properties(${name} PROPERTIES CUDA_ARCHITECTURES "${real}" COMPILE_OPTIONS "${options}")
endfunction()
