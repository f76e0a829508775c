# cudaguard_precompile(NAME HEADER...): a target whose parsed headers others can reuse.
function(cudaguard_precompile name)
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/empty.cc CONTENT "")
  add_library(${name} STATIC ${PROJECT_BINARY_DIR}/empty.cc)
  target_link_libraries(${name} PRIVATE cudaguard_settings abseil cuda_headers)
  target_precompile_headers(${name} PRIVATE ${PROJECT_SOURCE_DIR}/cmake/precompiled.h ${ARGN})
endfunction()
cudaguard_precompile(common_headers)

# With a sanitizer, most of the time goes to templates that each source instantiates anew, so
# sources are compiled together. Private names must therefore differ within a part.
function(cudaguard_combine_sources target)
  if(CUDAGUARD_SANITIZE)
    set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  endif()
endfunction()

# cudaguard_part(NAME [LIBRARY...]): the static library cudaguard_NAME, from the sources in this
# folder and those below it.
function(cudaguard_part name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
  add_library(cudaguard_${name} STATIC ${sources})
  target_link_libraries(cudaguard_${name} PUBLIC cudaguard_settings abseil cuda_headers ${ARGN})
  target_precompile_headers(cudaguard_${name} REUSE_FROM common_headers)
  cudaguard_combine_sources(cudaguard_${name})
endfunction()

# cudaguard_unit_tests(NAME [LIBRARY...]): the GoogleTest program NAME_test, from the *_test.cc
# files in this folder and those below it.
function(cudaguard_unit_tests name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *_test.cc)
  add_executable(${name}_test ${sources})
  # As a library is, or the precompiled header would not fit.
  set_target_properties(${name}_test PROPERTIES POSITION_INDEPENDENT_CODE OFF)
  target_compile_options(${name}_test PRIVATE -O0 -fPIC)
  target_link_libraries(${name}_test PRIVATE ${ARGN} GTest::gmock GTest::gtest_main)
  target_precompile_headers(${name}_test REUSE_FROM test_headers)
  cudaguard_combine_sources(${name}_test)
  if(CUDAGUARD_TOOLCHAIN)
    target_link_options(${name}_test PRIVATE LINKER:-rpath,${CUDAGUARD_TOOLCHAIN}/lib)
  endif()
  add_test(NAME ${name} COMMAND ${name}_test)
endfunction()
