cudaguard_program(nvtx_pool nvtx_pool.cc LIBRARIES cuda)
