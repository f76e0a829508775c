# Run over the stand-in driver by the tests in tests/e2e.
cudaguard_program(driver_scenarios scenario.cc churn.cc devices.cc memory.cc launches.cc process.cc
                  OPTIONS -O1 -fno-optimize-sibling-calls LIBRARIES cuda ${CMAKE_DL_LIBS})

cudaguard_program(process_steps ../gpu/scripts/steps.c OPTIONS -w LIBRARIES cuda)
