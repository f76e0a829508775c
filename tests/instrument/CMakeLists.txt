cudaguard_unit_tests(instrument cudaguard_instrument)
target_sources(instrument_test PRIVATE checked_run.cc ptx/interpreter.cc)
target_compile_definitions(instrument_test PRIVATE IMAGE_FOLDER="${image_folder}")
add_dependencies(instrument_test images)

image(kernels.ptx binary/kernels.cu -ptx -lineinfo -arch=sm_90)
image(lines.cubin binary/kernels.cu -cubin -lineinfo -arch=sm_90a -fmad=false)
image(debug.cubin binary/kernels.cu -cubin -G -arch=sm_90)
image(zstd.fatbin binary/kernels.cu -fatbin -maxrregcount=40 -gencode arch=compute_80,code=sm_86
      -gencode arch=compute_86,code=compute_86 -gencode arch=compute_90,code=[sm_90,compute_90])
image(lz4.fatbin binary/kernels.cu -fatbin -arch=sm_90 --compress-mode=speed -Xfatbin=-compress-all)
image(plain.fatbin binary/kernels.cu -fatbin -arch=sm_90 --no-compress)

foreach(tool rewrite_ptx patch_cubin separate_cubin)
  add_executable(${tool} assembly/${tool}.cc)
  target_link_libraries(${tool} PRIVATE cudaguard_instrument nlohmann_json::nlohmann_json)
  set_target_properties(${tool} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs)
endforeach()
