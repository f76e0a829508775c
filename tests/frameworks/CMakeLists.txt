cudaguard_program(nvtx_pool nvtx_pool.cc OPTIONS -O0 LIBRARIES cuda)
