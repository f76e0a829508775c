# find_package(cudaguard) gives the imported launcher cudaguard::cudaguard, its path in
# CUDAGUARD_EXECUTABLE, and cudaguard_add_test().
get_filename_component(CUDAGUARD_EXECUTABLE "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
get_filename_component(CUDAGUARD_EXECUTABLE "${CUDAGUARD_EXECUTABLE}/../../../bin/cudaguard" ABSOLUTE)
if(NOT TARGET cudaguard::cudaguard)
  add_executable(cudaguard::cudaguard IMPORTED)
  set_target_properties(cudaguard::cudaguard PROPERTIES IMPORTED_LOCATION "${CUDAGUARD_EXECUTABLE}")
endif()

cmake_policy(PUSH)
cmake_policy(VERSION 3.18)

# cudaguard_add_test(NAME name COMMAND target-or-program [argument...] [OPTIONS flag...]
#                    [WORKING_DIRECTORY folder])
# As add_test, with the command under the launcher. The test has the label "cudaguard".
function(cudaguard_add_test)
  cmake_parse_arguments(PARSE_ARGV 0 arg "" "NAME;WORKING_DIRECTORY" "COMMAND;OPTIONS")
  if(NOT DEFINED arg_NAME OR NOT DEFINED arg_COMMAND OR DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "usage: cudaguard_add_test(NAME name COMMAND program [argument...] "
                        "[OPTIONS flag...] [WORKING_DIRECTORY folder])")
  endif()
  list(GET arg_COMMAND 0 program)
  # Decided at generation, since the target may be defined later.
  if(program MATCHES "^[A-Za-z0-9_.:+-]+$")
    set(is_target "$<TARGET_EXISTS:${program}>")
    string(REGEX REPLACE "^[^;]+(.*)" "\\1" arguments "${arg_COMMAND}")
    set(arg_COMMAND "$<${is_target}:$<TARGET_FILE:${program}>>$<$<NOT:${is_target}>:${program}>${arguments}")
  endif()
  if(NOT DEFINED arg_WORKING_DIRECTORY)
    set(arg_WORKING_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
  endif()
  add_test(NAME "${arg_NAME}" COMMAND cudaguard::cudaguard ${arg_OPTIONS} -- ${arg_COMMAND}
           WORKING_DIRECTORY "${arg_WORKING_DIRECTORY}")
  set_tests_properties("${arg_NAME}" PROPERTIES LABELS cudaguard)
endfunction()

cmake_policy(POP)
