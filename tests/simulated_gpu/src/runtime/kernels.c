/* The kernels that were compiled into the wheel. They are registered while TensorFlow is
 * imported, which must not initialise CUDA, and are known by the address of a host function. */
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <stdint.h>

#include "hardware.h"
#include "ptx/ptx.h"

enum { REGISTRY_SIZE = 1 << 18 };

typedef struct {
    int magic, version;
    const void *image;
} FatBinaryWrapper;

typedef struct {
    const void *host_function;
    Kernel *kernel;
} Registration;

typedef struct {
    dim3 grid, block;
    size_t shared_bytes;
    cudaStream_t stream;
} CallConfiguration;

static Registration registry[REGISTRY_SIZE]; /* a hash table with linear probing */
static _Thread_local CallConfiguration pushed;

static Registration *registration_of(const void *host_function) {
    size_t i = ((uintptr_t)host_function >> 4) * 2654435761u % REGISTRY_SIZE;
    while (registry[i].host_function && registry[i].host_function != host_function) {
        i = (i + 1) % REGISTRY_SIZE;
    }
    return &registry[i];
}

Module *__cudaRegisterFatBinary(const FatBinaryWrapper *wrapper) {
    return module_new(wrapper->image);
}

void __cudaRegisterFunction(Module *module, const void *host_function, char *, const char *name) {
    *registration_of(host_function) = (Registration){host_function, kernel_new(module, name)};
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes,
                                     cudaStream_t stream) {
    pushed = (CallConfiguration){grid, block, shared_bytes, stream};
    return cudaSuccess;
}

cudaError_t __cudaPopCallConfiguration(dim3 *grid, dim3 *block, size_t *shared_bytes,
                                       cudaStream_t *stream) {
    *grid = pushed.grid;
    *block = pushed.block;
    *shared_bytes = pushed.shared_bytes;
    *stream = pushed.stream;
    return cudaSuccess;
}

cudaError_t cudaGetFuncBySymbol(cudaFunction_t *function, const void *host_function) {
    *function = (cudaFunction_t)registration_of(host_function)->kernel;
    return cudaSuccess;
}

cudaError_t cudaLaunchKernel(const void *host_function, dim3 grid, dim3 block, void **arguments,
                             size_t shared_bytes, cudaStream_t stream) {
    CUfunction function = (CUfunction)registration_of(host_function)->kernel;
    return (cudaError_t)cuLaunchKernel(function, grid.x, grid.y, grid.z, block.x, block.y, block.z,
                                       shared_bytes, stream, arguments, NULL);
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t *config, const void *host_function,
                                void **arguments) {
    return cudaLaunchKernel(host_function, config->gridDim, config->blockDim, arguments,
                            config->dynamicSmemBytes, config->stream);
}

cudaError_t cudaFuncGetAttributes(struct cudaFuncAttributes *attributes, const void *) {
    attributes->sharedSizeBytes = attributes->constSizeBytes = attributes->localSizeBytes = 0;
    attributes->maxThreadsPerBlock = MAX_THREADS_PER_BLOCK;
    attributes->numRegs = REGISTERS_PER_THREAD;
    attributes->ptxVersion = attributes->binaryVersion = gpu_capability();
    attributes->maxDynamicSharedSizeBytes = SHARED_BYTES_PER_BLOCK;
    return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, const void *, int, size_t) {
    *blocks = ACTIVE_BLOCKS_PER_MULTIPROCESSOR;
    return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *blocks, const void *, int,
                                                                   size_t, unsigned) {
    *blocks = ACTIVE_BLOCKS_PER_MULTIPROCESSOR;
    return cudaSuccess;
}
