find_package(GTest REQUIRED)
cudaguard_precompile(test_headers <gmock/gmock.h> <gtest/gtest.h>)
target_compile_options(test_headers PRIVATE -O0)
target_link_libraries(test_headers PRIVATE GTest::gmock)

set(image_folder ${CMAKE_CURRENT_BINARY_DIR}/images)
file(MAKE_DIRECTORY ${image_folder})
add_custom_target(images)
add_dependencies(programs images)

# image(FILE SOURCE flag...): real output of nvcc, for the tests to read.
function(image file source)
  cmake_path(ABSOLUTE_PATH file BASE_DIRECTORY ${image_folder} NORMALIZE)
  cmake_path(ABSOLUTE_PATH source)
  cmake_path(GET file FILENAME name)
  add_custom_command(OUTPUT ${file} DEPENDS ${source}
                     COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} ${ARGN} ${source} -o ${file})
  add_custom_target(image_${name} DEPENDS ${file})
  add_dependencies(images image_${name})
endfunction()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite ${suites})
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
