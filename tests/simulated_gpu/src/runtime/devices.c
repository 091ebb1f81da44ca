/* libcudart's devices, on top of the driver's. The two number their errors and attributes alike. */
#include <cuda_runtime_api.h>

#include "driver/driver.h"
#include "hardware.h"

cudaError_t cudaRuntimeGetVersion(int *version) {
    return (cudaError_t)cuDriverGetVersion(version);
}

cudaError_t cudaDriverGetVersion(int *version) {
    return (cudaError_t)cuDriverGetVersion(version);
}

const char *cudaGetErrorString(cudaError_t error) {
    const char *text;
    cuGetErrorString((CUresult)error, &text);
    return text;
}

const char *cudaGetErrorName(cudaError_t error) {
    return cudaGetErrorString(error);
}

cudaError_t cudaGetDeviceCount(int *count) {
    CUresult result = cuInit(0);
    cuDeviceGetCount(count);
    return (cudaError_t)result;
}

cudaError_t cudaGetDevice(int *device) {
    *device = current_device();
    return (cudaError_t)cuInit(0);
}

cudaError_t cudaSetDevice(int ordinal) {
    CUdevice device;
    CUcontext context;
    CUresult result;
    if ((result = cuInit(0)) || (result = cuDeviceGet(&device, ordinal)) ||
        (result = cuDevicePrimaryCtxRetain(&context, device))) {
        return (cudaError_t)result;
    }
    return (cudaError_t)cuCtxSetCurrent(context);
}

cudaError_t cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr attribute, int device) {
    return (cudaError_t)cuDeviceGetAttribute(value, (CUdevice_attribute)attribute, device);
}

static int attribute_of(int device, enum cudaDeviceAttr attribute) {
    int value;
    cudaDeviceGetAttribute(&value, attribute, device);
    return value;
}

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *properties, int device) {
    *properties = (struct cudaDeviceProp){
        .name = GPU_NAME,
        .totalGlobalMem = gpu_total_bytes(gpu_of_device(device)),
        .major = attribute_of(device, cudaDevAttrComputeCapabilityMajor),
        .minor = attribute_of(device, cudaDevAttrComputeCapabilityMinor),
        .multiProcessorCount = attribute_of(device, cudaDevAttrMultiProcessorCount),
        .warpSize = attribute_of(device, cudaDevAttrWarpSize),
        .maxThreadsPerBlock = attribute_of(device, cudaDevAttrMaxThreadsPerBlock),
        .maxThreadsPerMultiProcessor = attribute_of(device, cudaDevAttrMaxThreadsPerMultiProcessor),
        .maxThreadsDim[0] = attribute_of(device, cudaDevAttrMaxBlockDimX),
        .maxThreadsDim[1] = attribute_of(device, cudaDevAttrMaxBlockDimY),
        .maxThreadsDim[2] = attribute_of(device, cudaDevAttrMaxBlockDimZ),
        .maxGridSize[0] = attribute_of(device, cudaDevAttrMaxGridDimX),
        .maxGridSize[1] = attribute_of(device, cudaDevAttrMaxGridDimY),
        .maxGridSize[2] = attribute_of(device, cudaDevAttrMaxGridDimZ),
        .sharedMemPerBlock = attribute_of(device, cudaDevAttrMaxSharedMemoryPerBlock),
        .sharedMemPerBlockOptin = attribute_of(device, cudaDevAttrMaxSharedMemoryPerBlockOptin),
        .sharedMemPerMultiprocessor =
            attribute_of(device, cudaDevAttrMaxSharedMemoryPerMultiprocessor),
        .regsPerBlock = attribute_of(device, cudaDevAttrMaxRegistersPerBlock),
        .regsPerMultiprocessor = attribute_of(device, cudaDevAttrMaxRegistersPerMultiprocessor),
        .clockRate = attribute_of(device, cudaDevAttrClockRate),
        .memoryClockRate = attribute_of(device, cudaDevAttrMemoryClockRate),
        .memoryBusWidth = attribute_of(device, cudaDevAttrGlobalMemoryBusWidth),
        .l2CacheSize = attribute_of(device, cudaDevAttrL2CacheSize),
    };
    return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    return (cudaError_t)cuStreamSynchronize(stream);
}

cudaError_t cudaDeviceSynchronize(void) {
    return (cudaError_t)cuCtxSynchronize();
}
