cudaguard_unit_tests(kernels cudaguard_kernels)
target_compile_definitions(kernels_test PRIVATE IMAGE_FOLDER="${image_folder}")
add_dependencies(kernels_test images)

# Loaded already, it is found when the builder opens the driver's compiler by name.
target_link_libraries(kernels_test PRIVATE stand_in_assembler)
target_link_options(kernels_test PRIVATE LINKER:--no-as-needed)

image(scale.ptx programs/scale.cu -ptx -arch=sm_90)
image(scale_O0.cubin programs/scale.cu -cubin -arch=sm_90 -Xptxas=-O0)

cudaguard_program(load_routes programs/load_routes.cc LIBRARIES cuda)
cudaguard_program(nvrtc_program programs/nvrtc_program.cc LIBRARIES cuda nvrtc)
cudaguard_program(checked_launches programs/checked_launches.cc LIBRARIES cuda)
image(${PROJECT_BINARY_DIR}/programs/touch.fatbin programs/touch.cu -fatbin -lineinfo -arch=sm_90)
image(${PROJECT_BINARY_DIR}/programs/touch_sm80.fatbin programs/touch.cu -fatbin -gencode arch=compute_80,code=sm_80)
