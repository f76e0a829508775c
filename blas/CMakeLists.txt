# What a call touches, as pure functions. checks/ holds it against the live process.
cudaguard_part(blas_model abseil cuda_headers)
add_subdirectory(checks)
