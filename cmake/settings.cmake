# Compiler and linker settings for all of our host code.
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -g1 -DNDEBUG")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_library(cudaguard_settings INTERFACE)
target_include_directories(cudaguard_settings INTERFACE ${PROJECT_SOURCE_DIR})
target_compile_options(cudaguard_settings INTERFACE -Wall -Wextra -Wno-missing-field-initializers)
target_compile_definitions(cudaguard_settings INTERFACE CUDAGUARD_VERSION="${PROJECT_VERSION}")
if(CUDAGUARD_SANITIZE)
  # With its null checks on, GCC cannot compare abseil's function pointers at compile time.
  set(sanitize -fsanitize=${CUDAGUARD_SANITIZE} -fno-sanitize-recover=all
               -fno-sanitize=null,nonnull-attribute,returns-nonnull-attribute)
  target_compile_options(cudaguard_settings INTERFACE ${sanitize} -Og)
  target_compile_definitions(cudaguard_settings INTERFACE CUDAGUARD_CHECK_LOCK_RANKS)
  target_link_options(cudaguard_settings INTERFACE ${sanitize})
endif()

# The build tree has the install tree's layout, so either can be preloaded.
set(CUDAGUARD_PRIVATE_DIR lib/cudaguard)

# Reports name a stripped module by its build id, and ours is part of the cache's keys.
add_link_options(LINKER:--build-id)
