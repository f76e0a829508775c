# One stand-in for each major version. Like the real ones, they version symbols by soname.
foreach(major 11 12 13)
  add_library(stand_in_cublas_${major} SHARED cublas.cc)
  target_compile_definitions(stand_in_cublas_${major} PRIVATE STAND_IN_MAJOR=${major})
  target_link_libraries(stand_in_cublas_${major} PRIVATE cudaguard_settings cuda_headers)
  target_link_options(stand_in_cublas_${major} PRIVATE LINKER:-Bsymbolic,--version-script=${CMAKE_CURRENT_BINARY_DIR}/${major}.map)
  file(CONFIGURE OUTPUT ${major}.map CONTENT "libcublas.so.${major} { global: cublas*; local: *; };\n")
  set_target_properties(stand_in_cublas_${major} PROPERTIES
    OUTPUT_NAME cublas SUFFIX .so.${major}
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/stand_in)
endforeach()
