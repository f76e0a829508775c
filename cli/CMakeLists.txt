file(READ formats/page.css page_css)
file(CONFIGURE OUTPUT page_css.inc CONTENT "R\"css(@page_css@)css\"" @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS formats/page.css)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "/main\\.cc$")
add_library(cudaguard_cli STATIC ${sources})
target_precompile_headers(cudaguard_cli REUSE_FROM common_headers)
cudaguard_combine_sources(cudaguard_cli)
target_include_directories(cudaguard_cli PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(cudaguard_cli PUBLIC cudaguard_report cudaguard_stacks cudaguard_instrument)

add_executable(cudaguard main.cc)
target_link_libraries(cudaguard PRIVATE cudaguard_cli)
set_target_properties(cudaguard PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin
  BUILD_WITH_INSTALL_RPATH ON
  INSTALL_RPATH $ORIGIN/../${CUDAGUARD_PRIVATE_DIR})
if(NOT CUDAGUARD_SANITIZE)
  target_link_options(cudaguard PRIVATE -static-libstdc++ -static-libgcc LINKER:--exclude-libs,ALL)
endif()
install(TARGETS cudaguard RUNTIME DESTINATION bin)
