# cuBLASLt's descriptors work without a GPU.
cudaguard_unit_tests(blas cudaguard_blas CUDA::cublasLt)
