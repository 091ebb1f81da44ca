/* Modules, their kernels, and launches, which go to the PTX interpreter. */
#include <string.h>

#include "driver/driver.h"
#include "hardware.h"
#include "log.h"
#include "ptx/ptx.h"

CUresult cuModuleLoadData(CUmodule *handle, const void *image) {
    Module *module = module_new(image);
    module_text(module); /* now, as the caller may free the image */
    *handle = (CUmodule)module;
    return CUDA_SUCCESS;
}

CUresult cuModuleLoadFatBinary(CUmodule *module, const void *image) {
    return cuModuleLoadData(module, image);
}

CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned count,
                            CUjit_option *options, void **values) {
    for (unsigned i = 0; i < count; i++) {
        if (options[i] == CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES ||
            options[i] == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES) {
            values[i] = NULL; /* the length of the log that we wrote */
        }
    }
    return cuModuleLoadData(module, image);
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    *function = (CUfunction)kernel_new((Module *)module, strdup(name));
    return CUDA_SUCCESS;
}

CUresult cuModuleGetGlobal(CUdeviceptr *address, size_t *size, CUmodule module, const char *name) {
    size_t found_size;
    void *found = module_global((Module *)module, name, &found_size);
    if (!found) {
        return CUDA_ERROR_NOT_FOUND;
    }
    if (address) {
        *address = (CUdeviceptr)found;
    }
    if (size) {
        *size = found_size;
    }
    return CUDA_SUCCESS;
}

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction) {
    switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
        *value = MAX_THREADS_PER_BLOCK;
        break;
    case CU_FUNC_ATTRIBUTE_NUM_REGS:
        *value = REGISTERS_PER_THREAD;
        break;
    default:
        *value = 0;
    }
    return CUDA_SUCCESS;
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, CUfunction, int, size_t) {
    *blocks = ACTIVE_BLOCKS_PER_MULTIPROCESSOR;
    return CUDA_SUCCESS;
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *blocks, CUfunction, int, size_t,
                                                              unsigned) {
    *blocks = ACTIVE_BLOCKS_PER_MULTIPROCESSOR;
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned,
                        CUstream stream, void **arguments, void **extra) {
    Kernel *kernel = (Kernel *)function;
    Launch launch = {
        .grid = {grid_x, grid_y, grid_z},
        .block = {block_x, block_y, block_z},
        .arguments = arguments,
        .packed_arguments = extra && extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER ? extra[1] : NULL,
    };
    Failure failure = kernel ? kernel_run(kernel, &launch) : "unknown";
    log_call(LOG_WORK, "launch card=%d %s %.200s", gpu_of_stream(stream), failure ? failure : "ran",
             kernel ? kernel->name : "?");
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **arguments,
                          void **extra) {
    return cuLaunchKernel(function, config->gridDimX, config->gridDimY, config->gridDimZ,
                          config->blockDimX, config->blockDimY, config->blockDimZ,
                          config->sharedMemBytes, config->hStream, arguments, extra);
}
