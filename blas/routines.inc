// The cuBLAS routines we hook: CUDAGUARD_ROUTINE(symbols, (parameters), operands).
// The includer defines that and CUDAGUARD_SYMBOL(name, types, form). The checks and the export
// list both expand from here. Scalars need no operand rule unless they are special.
//
// A routine with a batch count takes strided batches if it has strides, else arrays of pointers.
// clang-format off

// The forms in which a routine is exported.
#define ONLY(name, types) CUDAGUARD_SYMBOL(cublas##name, types, kInt32)
#define WIDE(name, types) ONLY(name, types) CUDAGUARD_SYMBOL(cublas##name##_64, types, kInt64)
#define V2(name, types) WIDE(name##_v2, types)
#define LEGACY(name, types) CUDAGUARD_SYMBOL(cublas##name, types, kLegacy)
#define ALL(name, types) V2(name, types) LEGACY(name, types)
// Its precisions.
#define SD(form, name) form(S##name, kS) form(D##name, kD)
#define CZ(form, name) form(C##name, kC) form(Z##name, kZ)
#define SDCZ(form, name) SD(form, name) CZ(form, name)
#define CZ_REAL_SCALARS(form, name) form(C##name, kCs) form(Z##name, kZd)
#define GEMV_TYPES(name) SDCZ(WIDE, name) WIDE(HSH##name, kHSH) WIDE(HSS##name, kHSS) WIDE(TST##name, kTST) WIDE(TSS##name, kTSS)
#define GEMM_TYPES(name) SDCZ(WIDE, gemm##name) WIDE(Cgemm3m##name, kC) WIDE(Hgemm##name, kH)

// The handle's state.
CUDAGUARD_ROUTINE(ONLY(SetWorkspace_v2, kUntyped), (handle, workspace, workspaceSizeInBytes), Out(workspace).Vector(workspaceSizeInBytes).With(kOptional))
CUDAGUARD_ROUTINE(ONLY(SetStream_v2, kUntyped), (handle, stream))
CUDAGUARD_ROUTINE(ONLY(Destroy_v2, kUntyped), (handle))
CUDAGUARD_ROUTINE(ONLY(GetError, kUntyped), ())

// Copies.
CUDAGUARD_ROUTINE(WIDE(SetVector, kUntyped), (n, elemSize, x, incx, y, incy), kCopiedX.With(kOnHost), kCopiedY)
CUDAGUARD_ROUTINE(WIDE(GetVector, kUntyped), (n, elemSize, x, incx, y, incy), kCopiedX, kCopiedY.With(kOnHost))
CUDAGUARD_ROUTINE(WIDE(SetVectorAsync, kUntyped), (n, elemSize, x, incx, y, incy, stream), kCopiedX.With(kOnHost), kCopiedY)
CUDAGUARD_ROUTINE(WIDE(GetVectorAsync, kUntyped), (n, elemSize, x, incx, y, incy, stream), kCopiedX, kCopiedY.With(kOnHost))
CUDAGUARD_ROUTINE(WIDE(SetMatrix, kUntyped), (rows, cols, elemSize, A, lda, B, ldb), kCopiedA.With(kOnHost), kCopiedB)
CUDAGUARD_ROUTINE(WIDE(GetMatrix, kUntyped), (rows, cols, elemSize, A, lda, B, ldb), kCopiedA, kCopiedB.With(kOnHost))
CUDAGUARD_ROUTINE(WIDE(SetMatrixAsync, kUntyped), (rows, cols, elemSize, A, lda, B, ldb, stream), kCopiedA.With(kOnHost), kCopiedB)
CUDAGUARD_ROUTINE(WIDE(GetMatrixAsync, kUntyped), (rows, cols, elemSize, A, lda, B, ldb, stream), kCopiedA, kCopiedB.With(kOnHost))

// Level 1.
CUDAGUARD_ROUTINE(SD(ALL, nrm2) ALL(Scnrm2, kCs) ALL(Dznrm2, kZd) SD(ALL, asum) ALL(Scasum, kCs) ALL(Dzasum, kZd), (handle, n, x, incx, result), In(x).Forward(n))
CUDAGUARD_ROUTINE(WIDE(Nrm2Ex, kUntyped) WIDE(AsumEx, kUntyped), (handle, n, x, xType, incx, result, resultType, executionType), In(x).Forward(n))
CUDAGUARD_ROUTINE(ALL(Isamax, kS) ALL(Idamax, kD) ALL(Icamax, kC) ALL(Izamax, kZ) ALL(Isamin, kS) ALL(Idamin, kD) ALL(Icamin, kC) ALL(Izamin, kZ), (handle, n, x, incx, index), In(x).Forward(n))
CUDAGUARD_ROUTINE(WIDE(IamaxEx, kUntyped) WIDE(IaminEx, kUntyped), (handle, n, x, xType, incx, index), In(x).Forward(n))
CUDAGUARD_ROUTINE(SD(ALL, dot) CZ(ALL, dotu) CZ(ALL, dotc), (handle, n, x, incx, y, incy, result), In(x).AnyStep(n), In(y).AnyStep(n))
CUDAGUARD_ROUTINE(WIDE(DotEx, kUntyped) WIDE(DotcEx, kUntyped), (handle, n, x, xType, incx, y, yType, incy, result, resultType, executionType), In(x).AnyStep(n), In(y).AnyStep(n))
CUDAGUARD_ROUTINE(SDCZ(ALL, scal) ALL(Csscal, kCs) ALL(Zdscal, kZd), (handle, n, alpha, x, incx), Out(x).Forward(n))
CUDAGUARD_ROUTINE(WIDE(ScalEx, kUntyped), (handle, n, alpha, alphaType, x, xType, incx, executionType), Out(x).Forward(n))
CUDAGUARD_ROUTINE(SDCZ(ALL, axpy), (handle, n, alpha, x, incx, y, incy), In(x).AnyStep(n).Times(alpha), Out(y).AnyStep(n))
CUDAGUARD_ROUTINE(WIDE(AxpyEx, kUntyped), (handle, n, alpha, alphaType, x, xType, incx, y, yType, incy, executionType), In(x).AnyStep(n).Times(alpha), Out(y).AnyStep(n))
CUDAGUARD_ROUTINE(SDCZ(ALL, copy), (handle, n, x, incx, y, incy), In(x).AnyStep(n), Out(y).AnyStep(n))
CUDAGUARD_ROUTINE(WIDE(CopyEx, kUntyped), (handle, n, x, xType, incx, y, yType, incy), In(x).AnyStep(n), Out(y).AnyStep(n))
CUDAGUARD_ROUTINE(SDCZ(ALL, swap), (handle, n, x, incx, y, incy), kBothWritten)
CUDAGUARD_ROUTINE(WIDE(SwapEx, kUntyped), (handle, n, x, xType, incx, y, yType, incy), kBothWritten)
CUDAGUARD_ROUTINE(SDCZ(ALL, rot) ALL(Csrot, kCs) ALL(Zdrot, kZd), (handle, n, x, incx, y, incy, c, s), Out(x).AnyStep(n), Out(y).AnyStep(n), In(c).Real())
CUDAGUARD_ROUTINE(WIDE(RotEx, kUntyped), (handle, n, x, xType, incx, y, yType, incy, c, s, csType, executionType), Out(x).AnyStep(n), Out(y).AnyStep(n), In(c).Real())
CUDAGUARD_ROUTINE(SD(ALL, rotm), (handle, n, x, incx, y, incy, param), kBothWritten)
CUDAGUARD_ROUTINE(WIDE(RotmEx, kUntyped), (handle, n, x, xType, incx, y, yType, incy, param, paramType, executionType), kBothWritten)
CUDAGUARD_ROUTINE(SDCZ(ONLY, rotg_v2), (handle, a, b, c, s), Out(a), Out(b), Out(c).Real(), Out(s))
CUDAGUARD_ROUTINE(ONLY(RotgEx, kUntyped), (handle, a, b, abType, c, s, csType, executionType), Out(a), Out(b), Out(c).Real(), Out(s))
CUDAGUARD_ROUTINE(SD(ONLY, rotmg_v2), (handle, d1, d2, x1, y1, param), Out(d1), Out(d2), Out(x1), Out(param))
CUDAGUARD_ROUTINE(ONLY(RotmgEx, kUntyped), (handle, d1, d1Type, d2, d2Type, x1, x1Type, y1, y1Type, param, paramType, executionType), Out(d1), Out(d2), Out(x1), Out(param))

// Level 2.
CUDAGUARD_ROUTINE(SDCZ(ALL, gemv), (handle, trans, m, n, alpha, A, lda, x, incx, beta, y, incy), kGemv)
CUDAGUARD_ROUTINE(GEMV_TYPES(gemvBatched), (handle, trans, m, n, alpha, A, lda, x, incx, beta, y, incy, batchCount), kGemv)
CUDAGUARD_ROUTINE(GEMV_TYPES(gemvStridedBatched), (handle, trans, m, n, alpha, A, lda, strideA, x, incx, stridex, beta, y, incy, stridey, batchCount), kGemv)
CUDAGUARD_ROUTINE(SDCZ(ALL, gbmv), (handle, trans, m, n, kl, ku, alpha, A, lda, x, incx, beta, y, incy), In(A).Band(m, n).Times(alpha), kGemv[1], kGemv[2])
CUDAGUARD_ROUTINE(SD(ALL, symv) CZ(V2, symv) CZ(ALL, hemv), (handle, uplo, n, alpha, A, lda, x, incx, beta, y, incy), In(A).Triangle(n).Times(alpha), kScaledX, kProductY)
CUDAGUARD_ROUTINE(SD(ALL, sbmv) CZ(ALL, hbmv), (handle, uplo, n, k, alpha, A, lda, x, incx, beta, y, incy), In(A).Band(n, n).Times(alpha), kScaledX, kProductY)
CUDAGUARD_ROUTINE(SD(ALL, spmv) CZ(ALL, hpmv), (handle, uplo, n, alpha, AP, x, incx, beta, y, incy), In(AP).Packed(n).Times(alpha), kScaledX, kProductY)
CUDAGUARD_ROUTINE(SDCZ(ALL, trmv) SDCZ(ALL, trsv), (handle, uplo, trans, diag, n, A, lda, x, incx), In(A).Triangle(n), Out(x).Vector(n))
CUDAGUARD_ROUTINE(SDCZ(ALL, tbmv) SDCZ(ALL, tbsv), (handle, uplo, trans, diag, n, k, A, lda, x, incx), In(A).Band(n, n), Out(x).Vector(n))
CUDAGUARD_ROUTINE(SDCZ(ALL, tpmv) SDCZ(ALL, tpsv), (handle, uplo, trans, diag, n, AP, x, incx), In(AP).Packed(n), Out(x).Vector(n))
CUDAGUARD_ROUTINE(SD(ALL, ger) CZ(ALL, geru) CZ(ALL, gerc), (handle, m, n, alpha, x, incx, y, incy, A, lda), In(x).Vector(m).Times(alpha), kScaledY, Out(A).Matrix(m, n))
CUDAGUARD_ROUTINE(SD(ALL, syr) CZ(V2, syr) CZ_REAL_SCALARS(ALL, her), (handle, uplo, n, alpha, x, incx, A, lda), kScaledX, Out(A).Triangle(n))
CUDAGUARD_ROUTINE(SD(ALL, spr) CZ_REAL_SCALARS(ALL, hpr), (handle, uplo, n, alpha, x, incx, AP), kScaledX, Out(AP).Packed(n))
CUDAGUARD_ROUTINE(SD(ALL, syr2) CZ(V2, syr2) CZ(ALL, her2), (handle, uplo, n, alpha, x, incx, y, incy, A, lda), kScaledX, kScaledY, Out(A).Triangle(n))
CUDAGUARD_ROUTINE(SD(ALL, spr2) CZ(ALL, hpr2), (handle, uplo, n, alpha, x, incx, y, incy, AP), kScaledX, kScaledY, Out(AP).Packed(n))

// Level 3.
CUDAGUARD_ROUTINE(SDCZ(ALL, gemm) CZ(WIDE, gemm3m) WIDE(Hgemm, kH), (handle, transa, transb, m, n, k, alpha, A, lda, B, ldb, beta, C, ldc), kGemm)
CUDAGUARD_ROUTINE(WIDE(SgemmEx, kS) WIDE(CgemmEx, kC) WIDE(Cgemm3mEx, kC), (handle, transa, transb, m, n, k, alpha, A, Atype, lda, B, Btype, ldb, beta, C, Ctype, ldc), kGemm)
CUDAGUARD_ROUTINE(WIDE(GemmEx, kUntyped), (handle, transa, transb, m, n, k, alpha, A, Atype, lda, B, Btype, ldb, beta, C, Ctype, ldc, computeType, algo), kGemm)
CUDAGUARD_ROUTINE(GEMM_TYPES(Batched), (handle, transa, transb, m, n, k, alpha, A, lda, B, ldb, beta, C, ldc, batchCount), kGemm)
CUDAGUARD_ROUTINE(WIDE(GemmBatchedEx, kUntyped), (handle, transa, transb, m, n, k, alpha, A, Atype, lda, B, Btype, ldb, beta, C, Ctype, ldc, batchCount, computeType, algo), kGemm)
CUDAGUARD_ROUTINE(GEMM_TYPES(StridedBatched), (handle, transa, transb, m, n, k, alpha, A, lda, strideA, B, ldb, strideB, beta, C, ldc, strideC, batchCount), kGemm)
CUDAGUARD_ROUTINE(WIDE(GemmStridedBatchedEx, kUntyped), (handle, transa, transb, m, n, k, alpha, A, Atype, lda, strideA, B, Btype, ldb, strideB, beta, C, Ctype, ldc, strideC, batchCount, computeType, algo), kGemm)
CUDAGUARD_ROUTINE(SD(WIDE, gemmGroupedBatched), (handle, transa, transb, m, n, k, alpha, A, lda, B, ldb, beta, C, ldc, group_count, group_size), kGemm)
CUDAGUARD_ROUTINE(WIDE(GemmGroupedBatchedEx, kUntyped), (handle, transa, transb, m, n, k, alpha, A, Atype, lda, B, Btype, ldb, beta, C, Ctype, ldc, group_count, group_size, computeType), kGemm)
CUDAGUARD_ROUTINE(ONLY(Uint8gemmBias, kUntyped), (handle, transa, transb, transc, m, n, k, A, A_bias, lda, B, B_bias, ldb, C, C_bias, ldc, C_mult, C_shift), In(A).Matrix(m, k).By(transa), In(B).Matrix(k, n).By(transb), kProductC.By(transc))
CUDAGUARD_ROUTINE(SDCZ(ALL, syrk) CZ_REAL_SCALARS(ALL, herk), (handle, uplo, trans, n, k, alpha, A, lda, beta, C, ldc), kRankKA, kRankKC)
CUDAGUARD_ROUTINE(WIDE(CsyrkEx, kC) WIDE(Csyrk3mEx, kC) WIDE(CherkEx, kCs) WIDE(Cherk3mEx, kCs), (handle, uplo, trans, n, k, alpha, A, Atype, lda, beta, C, Ctype, ldc), kRankKA, kRankKC)
CUDAGUARD_ROUTINE(SDCZ(ALL, syr2k) SDCZ(WIDE, syrkx), (handle, uplo, trans, n, k, alpha, A, lda, B, ldb, beta, C, ldc), kRankKA, kRankKB, kRankKC)
CUDAGUARD_ROUTINE(CZ(ALL, her2k) CZ(WIDE, herkx), (handle, uplo, trans, n, k, alpha, A, lda, B, ldb, beta, C, ldc), kRankKA, kRankKB, kRankKC, In(beta).Real())
CUDAGUARD_ROUTINE(SDCZ(ALL, symm) CZ(ALL, hemm), (handle, side, uplo, m, n, alpha, A, lda, B, ldb, beta, C, ldc), kSidedA, In(B).Matrix(m, n).Times(alpha), kProductC)
CUDAGUARD_ROUTINE(SDCZ(ALL, trsm) SDCZ(LEGACY, trmm), (handle, side, uplo, trans, diag, m, n, alpha, A, lda, B, ldb), kSidedA, Out(B).Matrix(m, n))
CUDAGUARD_ROUTINE(SDCZ(WIDE, trsmBatched), (handle, side, uplo, trans, diag, m, n, alpha, A, lda, B, ldb, batchCount), kSidedA, Out(B).Matrix(m, n).With(kExclusive))
CUDAGUARD_ROUTINE(SDCZ(V2, trmm), (handle, side, uplo, trans, diag, m, n, alpha, A, lda, B, ldb, C, ldc), kSidedA, In(B).Matrix(m, n).Times(alpha).With(kMayBeOutput), kProductC)

// Extensions.
CUDAGUARD_ROUTINE(SDCZ(WIDE, geam), (handle, transa, transb, m, n, alpha, A, lda, beta, B, ldb, C, ldc), In(A).Matrix(m, n).By(transa).Times(alpha).With(kMayBeOutput), In(B).Matrix(m, n).By(transb).Times(beta).With(kMayBeOutput), kProductC)
CUDAGUARD_ROUTINE(SDCZ(WIDE, dgmm), (handle, side, m, n, A, lda, x, incx, C, ldc), In(A).Matrix(m, n).With(kMayBeOutput), In(x).AnyStep(m, n).By(side).With(kMayBeOutput), kProductC)
CUDAGUARD_ROUTINE(SDCZ(ONLY, tpttr), (handle, uplo, n, AP, A, lda), In(AP).Packed(n), Out(A).Triangle(n))
CUDAGUARD_ROUTINE(SDCZ(ONLY, trttp), (handle, uplo, n, A, lda, AP), In(A).Triangle(n), Out(AP).Packed(n))
CUDAGUARD_ROUTINE(SDCZ(ONLY, getrfBatched), (handle, n, A, lda, pivots, info, batchCount), Out(A).Matrix(n, n), kPivots.With(kWritten), kInfo)
CUDAGUARD_ROUTINE(SDCZ(ONLY, getriBatched), (handle, n, A, lda, pivots, C, ldc, info, batchCount), In(A).Matrix(n, n), kPivots.With(kIndices), Out(C).Matrix(n, n).With(kExclusive), kInfo)
CUDAGUARD_ROUTINE(SDCZ(ONLY, getrsBatched), (handle, trans, n, nrhs, A, lda, pivots, B, ldb, hostInfo, batchCount), In(A).Matrix(n, n), kPivots.With(kIndices), Out(B).Matrix(n, nrhs))
CUDAGUARD_ROUTINE(SDCZ(ONLY, matinvBatched), (handle, n, A, lda, Ainv, lda_inv, info, batchCount), In(A).Matrix(n, n), Out(Ainv).Matrix(n, n), kInfo)
CUDAGUARD_ROUTINE(SDCZ(ONLY, geqrfBatched), (handle, m, n, A, lda, Tau, hostInfo, batchCount), Out(A).Matrix(m, n), Out(Tau).Shorter(m, n))
CUDAGUARD_ROUTINE(SDCZ(ONLY, gelsBatched), (handle, trans, m, n, nrhs, A, lda, C, ldc, hostInfo, info, batchCount), Out(A).Matrix(m, n), Out(C).Matrix(m, nrhs), kInfo)

// cuBLASLt, whose operands are in its descriptors (lt_operands.h).
CUDAGUARD_ROUTINE(CUDAGUARD_SYMBOL(cublasLtMatmul, kUntyped, kLt), (lightHandle, computeDesc, alpha, A, Adesc, B, Bdesc, beta, C, Cdesc, D, Ddesc, algoDesc, workspace, workspaceSizeInBytes, stream))
CUDAGUARD_ROUTINE(CUDAGUARD_SYMBOL(cublasLtMatrixTransform, kUntyped, kLt), (lightHandle, computeDesc, alpha, A, Adesc, beta, B, Bdesc, C, Cdesc, stream))

#undef ONLY
#undef WIDE
#undef V2
#undef LEGACY
#undef ALL
#undef SD
#undef CZ
#undef SDCZ
#undef CZ_REAL_SCALARS
#undef GEMV_TYPES
#undef GEMM_TYPES
// clang-format on
