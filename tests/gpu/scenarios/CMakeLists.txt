# scenarios(NAME SOURCE ...): the program scenarios_NAME.
function(scenarios name)
  cudaguard_program(scenarios_${name} ${ARGN} LIBRARIES scenario_main cuda dl)
endfunction()

add_library(scenario_main OBJECT scenario.cc)
target_link_libraries(scenario_main PRIVATE cudaguard_settings cuda_headers)

foreach(name allocations copies graphs kernel_bugs kernel_correct kernel_features memory_kinds
             newer_features processes shared_races stream_ordered thrust)
  scenarios(${name} ${name}.cu)
endforeach()
scenarios(device_launches device_launches.cu)
set_target_properties(scenarios_device_launches PROPERTIES CUDA_SEPARABLE_COMPILATION ON)
scenarios(driver_api driver_api.cc OPTIONS -O0)
scenarios(pressure pressure.cc LIBRARIES cudart)
scenarios(guards guards.cu LIBRARIES cupti)
cudaguard_program(deep_bound deep_bound.cu SHARED STATIC_CUDART)
scenarios(libraries libraries.cu LIBRARIES cublas)
scenarios(stream_races stream_races.cu LIBRARIES cublas)

# The same sources, built in the other ways that users build theirs.
scenarios(allocations.static allocations.cu STATIC_CUDART)
scenarios(copies.per_thread copies.cu OPTIONS --default-stream=per-thread)
scenarios(graphs.per_thread graphs.cu STATIC_CUDART OPTIONS --default-stream=per-thread)
foreach(name kernel_bugs kernel_correct)
  scenarios(${name}.debug ${name}.cu OPTIONS -G)
  scenarios(${name}.rdc ${name}.cu)
  set_target_properties(scenarios_${name}.rdc PROPERTIES CUDA_SEPARABLE_COMPILATION ON)
endforeach()
scenarios(kernel_bugs.ptx_only kernel_bugs.cu)
set_target_properties(scenarios_kernel_bugs.ptx_only PROPERTIES CUDA_ARCHITECTURES 75-virtual)
scenarios(guards.no_ptx guards.cu LIBRARIES cupti)
# Without -lineinfo too, which leaves a copy of the PTX in the machine code.
set_target_properties(scenarios_guards.no_ptx PROPERTIES CUDA_ARCHITECTURES 90-real COMPILE_OPTIONS -g)
