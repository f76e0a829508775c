cudaguard_program(bench_launches launches.cu OPTIONS -O2)
cudaguard_program(bench_startup startup.cu STATIC_CUDART)
cudaguard_program(bench_cublas cublas.cu OPTIONS -O2 LIBRARIES cublas)
cudaguard_program(bench_allocation allocation.cu OPTIONS -O2)
