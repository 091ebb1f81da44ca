/* Primary contexts, one a device, and each thread's current one, which cudaSetDevice shares. */
#include "driver/driver.h"
#include "hardware.h"
#include "ledger.h"
#include "log.h"
#include "settings.h"

struct CUctx_st {
    bool retained;
};

static struct CUctx_st contexts[MAX_GPUS];
static _Thread_local CUcontext current;

CUcontext context_of_device(CUdevice device) {
    return &contexts[device];
}

CUdevice current_device(void) {
    return current ? current - contexts : 0;
}

int current_gpu(void) {
    return gpu_of_device(current_device());
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active) {
    *flags = 0;
    *active = contexts[device].retained;
    return CUDA_SUCCESS;
}

/* A context costs memory, so that a full GPU fails here, as a real one does. */
CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    if (!contexts[device].retained) {
        int gpu = gpu_of_device(device);
        if (!ledger_charge(gpu, (size_t)setting("SIMGPU_CONTEXT_MIB", 300) << 20)) {
            log_call(LOG_RESOURCES, "context-refused card=%d", gpu);
            return CUDA_ERROR_OUT_OF_MEMORY;
        }
        log_call(LOG_RESOURCES, "context card=%d", gpu);
        contexts[device].retained = true;
    }
    *context = context_of_device(device);
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
    current = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
    *context = current;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device) {
    *device = current_device();
    return CUDA_SUCCESS;
}

CUresult cuCtxGetStreamPriorityRange(int *least, int *greatest) {
    *least = 0;
    *greatest = -5;
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void) {
    log_call(LOG_WORK, "sync card=%d context", current_gpu());
    return CUDA_SUCCESS;
}
