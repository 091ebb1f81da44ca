/* libcublasLt, through which XLA multiplies. Of a batch, only the first product computes; of the
 * epilogues, bias and ReLU. */
#include <cublasLt.h>
#include <stdlib.h>
#include <string.h>

#include "libraries/products.h"
#include "log.h"

enum { ATTRIBUTE_COUNT = 40 };

typedef struct {
    cudaDataType type;
    long rows, columns, leading_dimension;
    cublasLtOrder_t order;
} Layout;

typedef struct {
    int64_t attributes[ATTRIBUTE_COUNT];
} Operation;

cublasStatus_t cublasLtCreate(cublasLtHandle_t *handle) {
    *handle = malloc(1);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t *preference) {
    *preference = calloc(1, sizeof **preference);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *handle, cudaDataType type,
                                          uint64_t rows, uint64_t columns,
                                          int64_t leading_dimension) {
    Layout *layout = malloc(sizeof *layout);
    *layout = (Layout){type, rows, columns, leading_dimension, CUBLASLT_ORDER_COL};
    *handle = (cublasLtMatrixLayout_t)layout;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t handle,
                                                cublasLtMatrixLayoutAttribute_t attribute,
                                                const void *value, size_t) {
    if (attribute == CUBLASLT_MATRIX_LAYOUT_ORDER) {
        ((Layout *)handle)->order = *(const int32_t *)value;
    }
    return CUBLAS_STATUS_SUCCESS;
}

/* XLA reads the operands' types back. Left to a stub, this makes it pass a float32 alpha for a
 * float64 product, which looks just like a bug in TensorFlow. */
cublasStatus_t cublasLtMatrixLayoutGetAttribute(cublasLtMatrixLayout_t handle,
                                                cublasLtMatrixLayoutAttribute_t attribute,
                                                void *value, size_t, size_t *) {
    const Layout *layout = (Layout *)handle;
    switch (attribute) {
    case CUBLASLT_MATRIX_LAYOUT_TYPE:
        *(int32_t *)value = layout->type;
        break;
    case CUBLASLT_MATRIX_LAYOUT_ORDER:
        *(int32_t *)value = layout->order;
        break;
    default:
        *(int32_t *)value = 0;
    }
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *handle,
                                        cublasComputeType_t compute_type, cudaDataType scale_type) {
    Operation *operation = calloc(1, sizeof *operation);
    operation->attributes[CUBLASLT_MATMUL_DESC_COMPUTE_TYPE] = compute_type;
    operation->attributes[CUBLASLT_MATMUL_DESC_SCALE_TYPE] = scale_type;
    *handle = (cublasLtMatmulDesc_t)operation;
    return CUBLAS_STATUS_SUCCESS;
}

static bool is_kept(cublasLtMatmulDescAttributes_t attribute, size_t size) {
    return (int)attribute < ATTRIBUTE_COUNT && size <= sizeof(int64_t);
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t handle,
                                              cublasLtMatmulDescAttributes_t attribute,
                                              const void *value, size_t size) {
    if (is_kept(attribute, size)) {
        memcpy(&((Operation *)handle)->attributes[attribute], value, size);
    }
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescGetAttribute(cublasLtMatmulDesc_t handle,
                                              cublasLtMatmulDescAttributes_t attribute, void *value,
                                              size_t size, size_t *) {
    if (is_kept(attribute, size)) {
        memcpy(value, &((Operation *)handle)->attributes[attribute], size);
    }
    return CUBLAS_STATUS_SUCCESS;
}

/* One algorithm, which needs no workspace. */
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                              cublasLtMatmulPreference_t, int,
                                              cublasLtMatmulHeuristicResult_t results[],
                                              int *count) {
    memset(results, 0, sizeof *results);
    *count = 1;
    return CUBLAS_STATUS_SUCCESS;
}

static Matrix matrix_of(const void *data, cublasLtMatrixLayout_t handle, bool transposed) {
    const Layout *layout = (Layout *)handle;
    bool by_rows = layout->order == CUBLASLT_ORDER_ROW;
    return column_major(data, layout->leading_dimension, transposed != by_rows);
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t, cublasLtMatmulDesc_t operation, const void *alpha,
                              const void *a, cublasLtMatrixLayout_t a_layout, const void *b,
                              cublasLtMatrixLayout_t b_layout, const void *beta, const void *c,
                              cublasLtMatrixLayout_t c_layout, void *d,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t *, void *,
                              size_t, cudaStream_t) {
    const int64_t *attributes = ((Operation *)operation)->attributes;
    const Layout *left = (Layout *)a_layout, *result = (Layout *)d_layout;
    const void *bias = (void *)attributes[CUBLASLT_MATMUL_DESC_BIAS_POINTER];
    int epilogue = attributes[CUBLASLT_MATMUL_DESC_EPILOGUE];
    bool transpose_a = attributes[CUBLASLT_MATMUL_DESC_TRANSA];
    Product product = {
        .type = left->type,
        .m = result->rows,
        .n = result->columns,
        .k = transpose_a ? left->rows : left->columns,
        .alpha = alpha,
        .beta = beta,
        .a = matrix_of(a, a_layout, transpose_a),
        .b = matrix_of(b, b_layout, attributes[CUBLASLT_MATMUL_DESC_TRANSB]),
        .c = matrix_of(c, c_layout, false),
        .result = matrix_of(d, d_layout, false),
        .bias = epilogue & CUBLASLT_EPILOGUE_BIAS ? bias : NULL,
        .relu = epilogue & CUBLASLT_EPILOGUE_RELU,
    };
    log_library_launch("cublasLt-matmul", multiply(&product));
    return CUBLAS_STATUS_SUCCESS;
}
