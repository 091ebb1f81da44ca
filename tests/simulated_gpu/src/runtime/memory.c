/* libcudart's allocations and copies, on top of the driver's. */
#include <cuda.h>
#include <cuda_runtime_api.h>

cudaError_t cudaMalloc(void **pointer, size_t size) {
    CUdeviceptr address;
    CUresult result = cuMemAlloc(&address, size);
    *pointer = (void *)address;
    return (cudaError_t)result;
}

cudaError_t cudaFree(void *pointer) {
    return (cudaError_t)cuMemFree((CUdeviceptr)pointer);
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t size, enum cudaMemcpyKind kind,
                            cudaStream_t stream) {
    switch (kind) {
    case cudaMemcpyHostToDevice:
        return (cudaError_t)cuMemcpyHtoDAsync((CUdeviceptr)to, from, size, stream);
    case cudaMemcpyDeviceToHost:
        return (cudaError_t)cuMemcpyDtoHAsync(to, (CUdeviceptr)from, size, stream);
    default:
        return (cudaError_t)cuMemcpyDtoDAsync((CUdeviceptr)to, (CUdeviceptr)from, size, stream);
    }
}

cudaError_t cudaMemcpy(void *to, const void *from, size_t size, enum cudaMemcpyKind kind) {
    return cudaMemcpyAsync(to, from, size, kind, NULL);
}

cudaError_t cudaMemsetAsync(void *to, int byte, size_t size, cudaStream_t stream) {
    return (cudaError_t)cuMemsetD8Async((CUdeviceptr)to, byte, size, stream);
}
