# The toolchain file of a release: its output runs on glibc 2.28 and later.
get_filename_component(checkout ${CMAKE_CURRENT_LIST_DIR} DIRECTORY)
set(CUDAGUARD_TOOLCHAIN ${checkout}/.venv/toolchain)

# pip starts CMake with no script of ours before it.
if(SKBUILD)
  execute_process(
    COMMAND ${CMAKE_COMMAND} -E env --unset=PYTHONPATH CUDAGUARD_PORTABLE=1
            PYTHON=${Python_EXECUTABLE} ${checkout}/scripts/setup
    COMMAND_ERROR_IS_FATAL ANY)
  set(ENV{PATH} "${CUDAGUARD_TOOLCHAIN}/bin:${checkout}/.venv/cuda/bin:$ENV{PATH}")
endif()

set(CMAKE_C_COMPILER ${CUDAGUARD_TOOLCHAIN}/bin/gcc)
set(CMAKE_CXX_COMPILER ${CUDAGUARD_TOOLCHAIN}/bin/g++)
set(CMAKE_CUDA_HOST_COMPILER ${CMAKE_CXX_COMPILER})
list(PREPEND CMAKE_PREFIX_PATH ${CUDAGUARD_TOOLCHAIN})
