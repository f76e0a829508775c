# Never installed: tests put this folder on LD_LIBRARY_PATH.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(stand_in_driver SHARED ${sources})
set_target_properties(stand_in_driver PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/stand_in)
target_compile_options(stand_in_driver PRIVATE -O0)
target_link_libraries(stand_in_driver PRIVATE cudaguard_settings cuda_headers Threads::Threads
                      ${CMAKE_DL_LIBS})
# Like the real driver, it calls itself directly and not through the hooks.
target_link_options(stand_in_driver PRIVATE LINKER:-Bsymbolic)

add_subdirectory(assembler)
add_subdirectory(cublas)
add_subdirectory(nvml)
