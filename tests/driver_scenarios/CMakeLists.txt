# Run over the stand-in driver by tests/e2e/test_driver_scenarios.py.
cudaguard_program(driver_scenarios scenario.cc memory.cc launches.cc process.cc
                  OPTIONS -O1 -fno-optimize-sibling-calls LIBRARIES cuda ${CMAKE_DL_LIBS})
