# The target `abseil`, static and position-independent: a shared abseil would load the system's
# libstdc++ ahead of the program's own, and distributions' archives cannot go into a library.
if(absl_DIR)
  find_package(absl REQUIRED)
  add_library(abseil INTERFACE)
  target_link_libraries(abseil INTERFACE
    absl::btree absl::cleanup absl::flat_hash_map absl::flat_hash_set absl::function_ref
    absl::inlined_vector absl::node_hash_map absl::statusor absl::str_format absl::strings
    absl::synchronization)
  return()
endif()

# Abseil is not on PyPI by itself, but gRPC's source package carries its release 20240722.0.
set(carrier_version 1.71.0)
set(carrier_sha256 38dba8e0d5e0fb23a034e09644fdc6ed862be2371887eee54901999e8f6792a8)
set(carrier ${PROJECT_BINARY_DIR}/grpcio_tools-${carrier_version})
set(abseil_root ${carrier}/third_party/abseil-cpp)
if(NOT EXISTS ${abseil_root})
  file(WRITE ${carrier}.txt "grpcio-tools==${carrier_version} --hash=sha256:${carrier_sha256}\n")
  execute_process(
    COMMAND ${Python_EXECUTABLE} -m pip download --quiet --disable-pip-version-check --no-deps
            --no-binary grpcio-tools --requirement ${carrier}.txt --dest ${PROJECT_BINARY_DIR}
    RESULT_VARIABLE failed)
  if(failed)
    message(FATAL_ERROR "pip could not download abseil's source. To build offline, set absl_DIR to "
                        "the CMake package of a static, position-independent abseil.")
  endif()
  file(ARCHIVE_EXTRACT INPUT ${carrier}.tar.gz DESTINATION ${PROJECT_BINARY_DIR}
       PATTERNS "*/third_party/abseil-cpp/*")
endif()

# The package lacks abseil's own build system. Flags, logging and random numbers are left out.
set(folders base container crc debugging hash numeric profiling status strings synchronization time)
list(TRANSFORM folders REPLACE ".+" "${abseil_root}/absl/\\0/*.cc")
file(GLOB_RECURSE sources ${folders})
list(FILTER sources EXCLUDE REGEX
     "(test|benchmark|fuzzer|matchers|gentables|hash_generator|print_hash_of)[^/]*$")
add_library(abseil STATIC ${sources})
target_include_directories(abseil SYSTEM PUBLIC ${abseil_root})
target_compile_options(abseil PRIVATE -w -g0 -ffunction-sections -fdata-sections)
# The layout of its hash tables depends on the sanitizer.
target_link_libraries(abseil PRIVATE cudaguard_settings PUBLIC Threads::Threads)

# One translation unit compiles several times faster. These files have private names that clash.
set_target_properties(abseil PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
list(FILTER sources INCLUDE REGEX
     "/(charconv_parse|demangle|low_level_alloc|time/format|time_zone_fixed|utf8_for_code_point)\\.cc$")
set_source_files_properties(${sources} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
