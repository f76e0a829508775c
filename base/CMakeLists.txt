cudaguard_part(base abseil cuda_headers Threads::Threads ${CMAKE_DL_LIBS})
