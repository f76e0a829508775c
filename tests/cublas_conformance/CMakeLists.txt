# Compares the routine table with the real library; tests/gpu/test_real_cublas.py runs it.
cudaguard_program(cublas_conformance main.cc experiment.cc routine_cases.cc lt_cases.cc
                  OPTIONS -O0 LIBRARIES cudaguard_blas cublas cublasLt cuda)
cudaguard_program(cublas_list_routines list_routines.cc LIBRARIES cudaguard_blas)

# A cuBLAS that reads past A, without PTX like the real one, and a correct program that calls it.
cudaguard_program(overreading_cublas overreading_cublas.cu SHARED)
cudaguard_program(overreading_user overreading_user.cu LIBRARIES overreading_cublas)
if(TARGET overreading_cublas)
  cudaguard_omit_ptx(overreading_cublas)
  set_target_properties(overreading_user PROPERTIES
    SKIP_BUILD_RPATH OFF BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN)
endif()
