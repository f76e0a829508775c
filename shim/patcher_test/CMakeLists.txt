add_executable(cudaguard-patcher-test main.cc forms.cc)
target_link_libraries(cudaguard-patcher-test PRIVATE cudaguard_settings cuda_headers ${CMAKE_DL_LIBS})
set_target_properties(cudaguard-patcher-test PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${CUDAGUARD_PRIVATE_DIR})
if(NOT CUDAGUARD_SANITIZE)
  target_link_options(cudaguard-patcher-test PRIVATE -static-libstdc++ -static-libgcc LINKER:--gc-sections)
endif()
add_dependencies(cudaguard_core cudaguard-patcher-test)
install(TARGETS cudaguard-patcher-test RUNTIME DESTINATION ${CUDAGUARD_PRIVATE_DIR})
