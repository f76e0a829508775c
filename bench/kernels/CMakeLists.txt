cudaguard_program(bench_kernels main.cc dense.cu irregular.cu library.cu streaming.cu)
