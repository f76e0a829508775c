# The preload lands in every child process, so it needs glibc alone and is never sanitised.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(cudaguard_preload SHARED ${sources} ../arch/x86_64/stubs.cc)
set(versions ${CMAKE_CURRENT_SOURCE_DIR}/versions.map)
set_target_properties(cudaguard_preload PROPERTIES
  OUTPUT_NAME cudaguard
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
  CXX_VISIBILITY_PRESET hidden
  VISIBILITY_INLINES_HIDDEN ON
  LINK_DEPENDS ${versions})
target_include_directories(cudaguard_preload PRIVATE ${PROJECT_SOURCE_DIR})
# glibc's lookups go by their return address, which a tail call would change.
target_compile_options(cudaguard_preload PRIVATE
  -Wall -Wextra -Wno-missing-field-initializers -fno-exceptions -fno-optimize-sibling-calls)
target_link_options(cudaguard_preload PRIVATE -nodefaultlibs
  LINKER:--version-script=${versions},-z,defs,-z,now,-z,start-stop-visibility=hidden)
target_link_libraries(cudaguard_preload PRIVATE ${CMAKE_DL_LIBS} c)
add_dependencies(cudaguard_preload cudaguard_core)
install(TARGETS cudaguard_preload LIBRARY DESTINATION lib)
