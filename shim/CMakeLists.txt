file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(cudaguard_core MODULE ${sources} arch/x86_64/cublas_thunks.cc
            arch/x86_64/switch_stack.cc)
set(versions ${CMAKE_CURRENT_SOURCE_DIR}/core.map)
set_target_properties(cudaguard_core PROPERTIES
  OUTPUT_NAME cudaguard-core
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${CUDAGUARD_PRIVATE_DIR}
  BUILD_WITH_INSTALL_RPATH ON
  INSTALL_RPATH $ORIGIN
  LINK_DEPENDS ${versions})
target_precompile_headers(cudaguard_core REUSE_FROM common_headers)
cudaguard_combine_sources(cudaguard_core)
target_link_libraries(cudaguard_core PRIVATE cudaguard_calls cudaguard_frameworks)
target_link_options(cudaguard_core PRIVATE
  LINKER:--version-script=${versions},--exclude-libs,ALL,-z,defs,-z,nodelete
  LINKER:-soname,libcudaguard-core.so)
target_link_options(cudaguard_core PRIVATE -static-libstdc++ -static-libgcc)
install(TARGETS cudaguard_core LIBRARY DESTINATION ${CUDAGUARD_PRIVATE_DIR})

add_subdirectory(preload)
add_subdirectory(patcher_test)
