add_library(stand_in_assembler SHARED assembler.cc)
set_target_properties(stand_in_assembler PROPERTIES
  OUTPUT_NAME nvidia-ptxjitcompiler SOVERSION 1
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/stand_in)
target_link_libraries(stand_in_assembler PRIVATE cudaguard_settings)
target_compile_definitions(stand_in_assembler PRIVATE PTXAS="${CUDAToolkit_BIN_DIR}/ptxas")
