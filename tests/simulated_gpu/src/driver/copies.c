/* Copies and fills, which are done by the time that the call returns. */
#include <string.h>

#include "driver/driver.h"
#include "log.h"

static CUresult copy(const char *event, void *to, const void *from, size_t size, CUstream stream) {
    memmove(to, from, size);
    log_call(LOG_WORK, "%s card=%d bytes=%zu", event, gpu_of_stream(stream), size);
    return CUDA_SUCCESS;
}

static CUresult log_fill(size_t size, CUstream stream) {
    log_call(LOG_WORK, "memset card=%d bytes=%zu", gpu_of_stream(stream), size);
    return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t size, CUstream stream) {
    return copy("h2d", (void *)to, from, size, stream);
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t size, CUstream stream) {
    return copy("d2h", to, (void *)from, size, stream);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
    const char *event = on_different_gpus(to, from) ? "peer" : "d2d";
    return copy(event, (void *)to, (void *)from, size, stream);
}

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext, CUdeviceptr from, CUcontext, size_t size,
                           CUstream stream) {
    return copy("peer", (void *)to, (void *)from, size, stream);
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
    return copy("any", (void *)to, (void *)from, size, stream);
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t size) {
    return cuMemcpyHtoDAsync(to, from, size, NULL);
}

CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t size) {
    return cuMemcpyDtoHAsync(to, from, size, NULL);
}

CUresult cuMemcpyDtoD(CUdeviceptr to, CUdeviceptr from, size_t size) {
    return cuMemcpyDtoDAsync(to, from, size, NULL);
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char byte, size_t count, CUstream stream) {
    memset((void *)to, byte, count);
    return log_fill(count, stream);
}

CUresult cuMemsetD32Async(CUdeviceptr to, unsigned word, size_t count, CUstream stream) {
    for (size_t i = 0; i < count; i++) {
        ((unsigned *)to)[i] = word;
    }
    return log_fill(count * sizeof word, stream);
}

CUresult cuMemsetD8(CUdeviceptr to, unsigned char byte, size_t count) {
    return cuMemsetD8Async(to, byte, count, NULL);
}

CUresult cuMemsetD32(CUdeviceptr to, unsigned word, size_t count) {
    return cuMemsetD32Async(to, word, count, NULL);
}
