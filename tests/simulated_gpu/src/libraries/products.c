#include "libraries/products.h"

#include "settings.h"

Matrix column_major(const void *data, long leading_dimension, bool transposed) {
    return transposed ? (Matrix){data, leading_dimension, 1} : (Matrix){data, 1, leading_dimension};
}

bool is_small(double multiplications) {
    return multiplications <= setting("SIMGPU_FLOPS", 2000000);
}

static double element(cudaDataType type, const void *data, long index) {
    return type == CUDA_R_64F ? ((const double *)data)[index] : ((const float *)data)[index];
}

static long index_of(Matrix matrix, long row, long column) {
    return row * matrix.row_stride + column * matrix.column_stride;
}

static double result_at(const Product *product, long row, long column) {
    cudaDataType type = product->type;
    Matrix a = product->a, b = product->b, c = product->c;
    double sum = 0, beta = element(type, product->beta, 0);
    for (long i = 0; i < product->k; i++) {
        sum += element(type, a.data, index_of(a, row, i)) *
               element(type, b.data, index_of(b, i, column));
    }
    sum *= element(type, product->alpha, 0);
    if (beta) { /* otherwise c may hold anything, NaN included */
        sum += beta * element(type, c.data, index_of(c, row, column));
    }
    if (product->bias) {
        sum += element(type, product->bias, row);
    }
    return product->relu && sum < 0 ? 0 : sum;
}

bool multiply(const Product *product) {
    bool is_double = product->type == CUDA_R_64F;
    if ((!is_double && product->type != CUDA_R_32F) ||
        !is_small((double)product->m * product->n * product->k)) {
        return false;
    }
    for (long column = 0; column < product->n; column++) {
        for (long row = 0; row < product->m; row++) {
            long index = index_of(product->result, row, column);
            if (is_double) {
                ((double *)product->result.data)[index] = result_at(product, row, column);
            } else {
                ((float *)product->result.data)[index] = result_at(product, row, column);
            }
        }
    }
    return true;
}
