/* libcublas. A plain MatMul calls a gemm, but a gemv when one side is a vector. */
#include <cublas_v2.h>
#include <stdlib.h>

#include "libraries/products.h"
#include "log.h"

enum { MAJOR = 12, MINOR = 9 };

cublasStatus_t cublasCreate(cublasHandle_t *handle) {
    *handle = malloc(1);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGetProperty(libraryPropertyType property, int *value) {
    *value = property == MAJOR_VERSION ? MAJOR : property == MINOR_VERSION ? MINOR : 0;
    return CUBLAS_STATUS_SUCCESS;
}

size_t cublasLtGetVersion(void) {
    return MAJOR * 10000 + MINOR * 100;
}

cublasStatus_t cublasGetVersion(cublasHandle_t, int *version) {
    *version = cublasLtGetVersion();
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGetMathMode(cublasHandle_t, cublasMath_t *mode) {
    *mode = CUBLAS_DEFAULT_MATH;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGetPointerMode(cublasHandle_t, cublasPointerMode_t *mode) {
    *mode = CUBLAS_POINTER_MODE_HOST;
    return CUBLAS_STATUS_SUCCESS;
}

const char *cublasGetStatusString(cublasStatus_t) {
    return "simulated error";
}

static cublasStatus_t gemm(cudaDataType type, long m, long n, long k, const void *alpha, Matrix a,
                           Matrix b, const void *beta, Matrix c) {
    Product product = {type, m, n, k, alpha, beta, a, b, c, .result = c};
    log_library_launch("cublas-gemm", multiply(&product));
    return CUBLAS_STATUS_SUCCESS;
}

static cublasStatus_t gemv(cudaDataType type, bool transposed, int m, int n, const void *alpha,
                           const void *a, int lda, const void *x, int incx, const void *beta,
                           void *y, int incy) {
    return gemm(type, transposed ? n : m, 1, transposed ? m : n, alpha,
                column_major(a, lda, transposed), (Matrix){x, incx, 0}, beta, (Matrix){y, incy, 0});
}

cublasStatus_t cublasGemmEx(cublasHandle_t, cublasOperation_t transa, cublasOperation_t transb,
                            int m, int n, int k, const void *alpha, const void *a,
                            cudaDataType type, int lda, const void *b, cudaDataType, int ldb,
                            const void *beta, void *c, cudaDataType, int ldc, cublasComputeType_t,
                            cublasGemmAlgo_t) {
    return gemm(type, m, n, k, alpha, column_major(a, lda, transa), column_major(b, ldb, transb),
                beta, column_major(c, ldc, false));
}

cublasStatus_t cublasSgemm(cublasHandle_t, cublasOperation_t transa, cublasOperation_t transb,
                           int m, int n, int k, const float *alpha, const float *a, int lda,
                           const float *b, int ldb, const float *beta, float *c, int ldc) {
    return gemm(CUDA_R_32F, m, n, k, alpha, column_major(a, lda, transa),
                column_major(b, ldb, transb), beta, column_major(c, ldc, false));
}

cublasStatus_t cublasDgemm(cublasHandle_t, cublasOperation_t transa, cublasOperation_t transb,
                           int m, int n, int k, const double *alpha, const double *a, int lda,
                           const double *b, int ldb, const double *beta, double *c, int ldc) {
    return gemm(CUDA_R_64F, m, n, k, alpha, column_major(a, lda, transa),
                column_major(b, ldb, transb), beta, column_major(c, ldc, false));
}

cublasStatus_t cublasSgemv(cublasHandle_t, cublasOperation_t trans, int m, int n,
                           const float *alpha, const float *a, int lda, const float *x, int incx,
                           const float *beta, float *y, int incy) {
    return gemv(CUDA_R_32F, trans, m, n, alpha, a, lda, x, incx, beta, y, incy);
}

cublasStatus_t cublasDgemv(cublasHandle_t, cublasOperation_t trans, int m, int n,
                           const double *alpha, const double *a, int lda, const double *x, int incx,
                           const double *beta, double *y, int incy) {
    return gemv(CUDA_R_64F, trans, m, n, alpha, a, lda, x, incx, beta, y, incy);
}
