# We live inside other people's processes, so nothing we depend on may clash with their copy:
# C++ libraries are linked statically and hidden, C libraries are bundled under private names.
find_package(CUDAToolkit 13.0 REQUIRED)
find_package(Threads REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)
find_program(Python_EXECUTABLE python3 REQUIRED)
find_program(PATCHELF patchelf REQUIRED)

if(CUDAGUARD_TOOLCHAIN)
  include_directories(SYSTEM ${CUDAGUARD_TOOLCHAIN}/include)
endif()

# Headers only: every NVIDIA library is looked up at run time.
add_library(cuda_headers INTERFACE)
target_include_directories(cuda_headers SYSTEM INTERFACE ${CUDAToolkit_INCLUDE_DIRS})

include(${CMAKE_CURRENT_LIST_DIR}/abseil.cmake)

foreach(name unwind dw elf zstd lz4 xxhash)
  find_library(SHARED_${name} ${name} REQUIRED)
  execute_process(
    COMMAND ${CMAKE_CURRENT_LIST_DIR}/bundle_library.sh ${SHARED_${name}}
            ${PROJECT_BINARY_DIR}/${CUDAGUARD_PRIVATE_DIR}
    OUTPUT_VARIABLE bundled OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  add_library(bundled_${name} INTERFACE)
  # libgcc goes first, or libunwind's copy of the exception ABI would be mixed with it.
  target_link_libraries(bundled_${name} INTERFACE gcc_eh ${bundled})
endforeach()
install(DIRECTORY ${PROJECT_BINARY_DIR}/${CUDAGUARD_PRIVATE_DIR}/ DESTINATION ${CUDAGUARD_PRIVATE_DIR}
        FILES_MATCHING PATTERN "cudaguard-lib*")
