cudaguard_part(blas cudaguard_shadow)
