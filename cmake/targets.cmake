# cudaguard_part(NAME [LIBRARY...]): the static library cudaguard_NAME, from this folder's sources.
function(cudaguard_part name)
  file(GLOB sources CONFIGURE_DEPENDS *.cc)
  if(NOT sources)
    add_library(cudaguard_${name} INTERFACE)
    target_link_libraries(cudaguard_${name} INTERFACE cudaguard_settings ${ARGN})
    return()
  endif()
  add_library(cudaguard_${name} STATIC ${sources})
  target_link_libraries(cudaguard_${name} PUBLIC cudaguard_settings ${ARGN})
endfunction()

# cudaguard_unit_tests(NAME [LIBRARY...]): the GoogleTest program NAME_test, from this folder's
# sources.
function(cudaguard_unit_tests name)
  file(GLOB sources CONFIGURE_DEPENDS *.cc)
  add_executable(${name}_test ${sources})
  target_compile_options(${name}_test PRIVATE -O0)
  target_link_libraries(${name}_test PRIVATE ${ARGN} GTest::gmock GTest::gtest_main)
  add_test(NAME ${name} COMMAND ${name}_test)
endfunction()
