/* Executes cuDNN's graphs. Only a small, plain, forward float32 convolution computes, since
 * `tfrig doctor` compares one with NumPy's. */
#include "libraries/cudnn_descriptors.h"
#include "libraries/products.h"
#include "log.h"

enum { N, C, H, W, RANK }; /* the order of dimensions; a filter's N is its output channel */

typedef struct {
    float *data;
    const int64_t *shape, *strides;
} Tensor;

typedef struct {
    Tensor input, filter;
    const int64_t *padding, *strides;
} Convolution;

static const int64_t *values_of(const Descriptor *descriptor, cudnnBackendAttributeName_t name) {
    return find_attribute(descriptor, name)->values;
}

/* Returns false for a tensor that is absent, virtual, or not float32 in four dimensions. */
static bool read_tensor(Tensor *tensor, const Descriptor *operation,
                        cudnnBackendAttributeName_t name, const Descriptor *pack) {
    const Descriptor *descriptor = child_descriptor(operation, name);
    if (!descriptor || *values_of(descriptor, CUDNN_ATTR_TENSOR_DATA_TYPE) != CUDNN_DATA_FLOAT ||
        find_attribute(descriptor, CUDNN_ATTR_TENSOR_DIMENSIONS)->count != RANK) {
        return false;
    }
    const Attribute *ids = find_attribute(pack, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
    for (int i = 0; i < ids->count; i++) {
        if (ids->values[i] == *values_of(descriptor, CUDNN_ATTR_TENSOR_UNIQUE_ID)) {
            tensor->data = (float *)values_of(pack, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS)[i];
            tensor->shape = values_of(descriptor, CUDNN_ATTR_TENSOR_DIMENSIONS);
            tensor->strides = values_of(descriptor, CUDNN_ATTR_TENSOR_STRIDES);
            return tensor->data;
        }
    }
    return false;
}

static float *element(Tensor tensor, long n, long c, long h, long w) {
    const int64_t *strides = tensor.strides;
    return tensor.data + n * strides[N] + c * strides[C] + h * strides[H] + w * strides[W];
}

static float output_at(const Convolution *convolution, long image, long channel, long row,
                       long column) {
    Tensor input = convolution->input, filter = convolution->filter;
    long top = row * convolution->strides[0] - convolution->padding[0];
    long left = column * convolution->strides[1] - convolution->padding[1];
    float sum = 0;
    for (long c = 0; c < filter.shape[C]; c++) {
        for (long h = 0; h < filter.shape[H]; h++) {
            for (long w = 0; w < filter.shape[W]; w++) {
                long y = top + h, x = left + w;
                if (y >= 0 && x >= 0 && y < input.shape[H] && x < input.shape[W]) {
                    sum += *element(input, image, c, y, x) * *element(filter, channel, c, h, w);
                }
            }
        }
    }
    return sum;
}

/* Returns whether it computed. */
static bool convolve(const Descriptor *operation, const Descriptor *pack) {
    Tensor input, filter, output;
    if (!read_tensor(&input, operation, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, pack) ||
        !read_tensor(&filter, operation, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, pack) ||
        !read_tensor(&output, operation, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, pack)) {
        return false;
    }
    double outputs = output.shape[N] * output.shape[C] * output.shape[H] * output.shape[W];
    bool grouped = input.shape[C] != filter.shape[C];
    if (grouped || !is_small(outputs * filter.shape[C] * filter.shape[H] * filter.shape[W])) {
        return false;
    }
    const Descriptor *options =
        child_descriptor(operation, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC);
    const int64_t *padding = values_of(options, CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS);
    const int64_t *strides = values_of(options, CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES);
    Convolution convolution = {input, filter, padding, strides};
    for (long n = 0; n < output.shape[N]; n++) {
        for (long c = 0; c < output.shape[C]; c++) {
            for (long h = 0; h < output.shape[H]; h++) {
                for (long w = 0; w < output.shape[W]; w++) {
                    *element(output, n, c, h, w) = output_at(&convolution, n, c, h, w);
                }
            }
        }
    }
    return true;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t, cudnnBackendDescriptor_t plan,
                                  cudnnBackendDescriptor_t pack) {
    Descriptor *configuration = child_descriptor(plan, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG);
    Descriptor *engine = child_descriptor(configuration, CUDNN_ATTR_ENGINECFG_ENGINE);
    Descriptor *graph = child_descriptor(engine, CUDNN_ATTR_ENGINE_OPERATION_GRAPH);
    Descriptor *first_operation = child_descriptor(graph, CUDNN_ATTR_OPERATIONGRAPH_OPS);
    log_library_launch("cudnn-graph", convolve(first_operation, pack));
    return CUDNN_STATUS_SUCCESS;
}
