cudaguard_part(instrument cudaguard_base bundled_zstd bundled_lz4 bundled_dw bundled_elf)

# The slow path's PTX, as a string literal for the rewriter.
set(slow_path ${CMAKE_CURRENT_BINARY_DIR}/slow_path.ptx)
file(GLOB device_code device/*.cu device/*.cuh device/*.h)
add_custom_command(
  OUTPUT ${slow_path}.inc
  COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -ccbin ${CMAKE_CXX_COMPILER} -std=c++20
          -I${PROJECT_SOURCE_DIR} -arch=compute_75 -rdc=true -ptx
          ${CMAKE_CURRENT_SOURCE_DIR}/device/slow_path.cu -o ${slow_path}
  COMMAND sed -e "1s/^/R\"ptx(/" -e "$a)ptx\"" ${slow_path} > ${slow_path}.inc
  DEPENDS ${device_code}
  VERBATIM)
target_sources(cudaguard_instrument PRIVATE ${slow_path}.inc)
target_include_directories(cudaguard_instrument PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
