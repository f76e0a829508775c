cudaguard_part(base abseil bundled_elf cuda_headers Threads::Threads ${CMAKE_DL_LIBS})
