cudaguard_unit_tests(stacks cudaguard_stacks ${CMAKE_DL_LIBS})
target_compile_options(stacks_test PRIVATE -g1)

# The same code twice, so that the second is loaded at the first one's addresses.
foreach(name first second)
  add_library(stack_plugin_${name} MODULE plugin/plugin.c)
  target_compile_options(stack_plugin_${name} PRIVATE -g -O0)
  target_compile_definitions(stack_plugin_${name} PRIVATE INLINED=${name}_inlined)
  target_link_options(stack_plugin_${name} PRIVATE LINKER:--build-id)
  add_dependencies(stacks_test stack_plugin_${name})
endforeach()
target_compile_definitions(stacks_test PRIVATE PLUGIN_FOLDER="${CMAKE_CURRENT_BINARY_DIR}")
add_custom_command(
  TARGET stack_plugin_first POST_BUILD
  COMMAND ${CMAKE_COMMAND} -E make_directory debug
  COMMAND ${CMAKE_OBJCOPY} --only-keep-debug libstack_plugin_first.so debug/elsewhere.debug
  COMMAND ${CMAKE_OBJCOPY} --only-keep-debug libstack_plugin_first.so beside.debug
  COMMAND ${CMAKE_OBJCOPY} --strip-all libstack_plugin_first.so stripped.so
  COMMAND ${CMAKE_OBJCOPY} --add-gnu-debuglink=beside.debug stripped.so linked.so)
