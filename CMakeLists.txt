cmake_minimum_required(VERSION 3.22)
project(cudaguard VERSION 0.2.0 LANGUAGES C CXX)

option(CUDAGUARD_TESTS "Build the tests and the stand-in driver" ON)
option(CUDAGUARD_GPU_PROGRAMS "Build the examples, benchmarks and GPU tests with nvcc" OFF)
set(CUDAGUARD_SANITIZE "" CACHE STRING "Sanitizers for our own code, as in -fsanitize=")

include(cmake/settings.cmake)
include(cmake/dependencies.cmake)
include(cmake/targets.cmake)
include(cmake/programs.cmake)

foreach(part base stacks report instrument shadow cupti allocator blas timeline kernels calls frameworks
             shim cli packaging)
  add_subdirectory(${part})
endforeach()

if(CUDAGUARD_TESTS)
  enable_testing()
  add_subdirectory(examples)
  add_subdirectory(bench)
  add_subdirectory(tests)
endif()
