# cudaguard_part(NAME [LIBRARY...]): the static library cudaguard_NAME, from the sources in this
# folder and those below it.
function(cudaguard_part name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
  add_library(cudaguard_${name} STATIC ${sources})
  target_link_libraries(cudaguard_${name} PUBLIC cudaguard_settings ${ARGN})
endfunction()

# cudaguard_unit_tests(NAME [LIBRARY...]): the GoogleTest program NAME_test, from the *_test.cc
# files in this folder and those below it.
function(cudaguard_unit_tests name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *_test.cc)
  add_executable(${name}_test ${sources})
  target_compile_options(${name}_test PRIVATE -O0)
  target_link_libraries(${name}_test PRIVATE ${ARGN} GTest::gmock GTest::gtest_main)
  add_test(NAME ${name} COMMAND ${name}_test)
endfunction()
