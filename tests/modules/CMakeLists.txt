cudaguard_unit_tests(modules cudaguard_inline_checks)
target_compile_definitions(modules_test PRIVATE IMAGE_FOLDER="${CMAKE_CURRENT_BINARY_DIR}")

# Loaded already, it is found when the builder opens the driver's compiler by name.
target_link_libraries(modules_test PRIVATE stand_in_assembler)
target_link_options(modules_test PRIVATE LINKER:--no-as-needed)

add_custom_target(images)
add_dependencies(modules_test images)
add_dependencies(programs images)

# image(FILE SOURCE flag...): real output of nvcc, for the tests to read.
function(image file source)
  set(source ${CMAKE_CURRENT_SOURCE_DIR}/${source})
  add_custom_command(OUTPUT ${file} DEPENDS ${source}
                     COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} ${ARGN} ${source} -o ${file})
  target_sources(images PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${file})
endfunction()

image(kernels.ptx kernels.cu -ptx -lineinfo -arch=sm_90)
image(lines.cubin kernels.cu -cubin -lineinfo -arch=sm_90a -fmad=false)
image(debug.cubin kernels.cu -cubin -G -arch=sm_90)
image(scale.ptx programs/scale.cu -ptx -arch=sm_90)
image(scale_O0.cubin programs/scale.cu -cubin -arch=sm_90 -Xptxas=-O0)
image(zstd.fatbin kernels.cu -fatbin -maxrregcount=40 -gencode arch=compute_80,code=sm_86
      -gencode arch=compute_86,code=compute_86 -gencode arch=compute_90,code=[sm_90,compute_90])
image(lz4.fatbin kernels.cu -fatbin -arch=sm_90 --compress-mode=speed -Xfatbin=-compress-all)
image(plain.fatbin kernels.cu -fatbin -arch=sm_90 --no-compress)

cudaguard_program(load_routes programs/load_routes.cc LIBRARIES cuda)
cudaguard_program(nvrtc_program programs/nvrtc_program.cc LIBRARIES cuda nvrtc)
cudaguard_program(checked_launches programs/checked_launches.cc LIBRARIES cuda)
image(../../programs/touch.fatbin programs/touch.cu -fatbin -lineinfo -arch=sm_90)
image(../../programs/touch_sm80.fatbin programs/touch.cu -fatbin -gencode arch=compute_80,code=sm_80)
