/* The matrix product behind cuBLAS and cuBLASLt. */
#pragma once

#include <library_types.h>
#include <stdbool.h>

typedef struct {
    const void *data;
    long row_stride, column_stride; /* in elements */
} Matrix;

/* result = alpha * a * b + beta * c + bias, with m rows and n columns, and k terms a sum. */
typedef struct {
    cudaDataType type;
    long m, n, k;
    const void *alpha, *beta;
    Matrix a, b, c, result;
    const void *bias; /* one for each row, or null */
    bool relu;
} Product;

Matrix column_major(const void *data, long leading_dimension, bool transposed);

/* Whether SIMGPU_FLOPS allows a call with this many multiplications. */
bool is_small(double multiplications);

/* Only small float32 and float64 products compute. Returns whether this one did. */
bool multiply(const Product *product);
