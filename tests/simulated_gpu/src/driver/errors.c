/* Errors' names and texts. Those that tfrig may read are worded as NVIDIA's are. */
#include <cuda.h>

typedef struct {
    CUresult code;
    const char *name, *text;
} Error;

static const Error ERRORS[] = {
    {CUDA_ERROR_OUT_OF_MEMORY, "CUDA_ERROR_OUT_OF_MEMORY", "out of memory"},
    {CUDA_ERROR_NO_DEVICE, "CUDA_ERROR_NO_DEVICE", "no CUDA-capable device is detected"},
    {CUDA_ERROR_NOT_INITIALIZED, "CUDA_ERROR_NOT_INITIALIZED", "simulated error"},
    {CUDA_ERROR_NOT_FOUND, "CUDA_ERROR_NOT_FOUND", "simulated error"},
    {CUDA_ERROR_UNKNOWN, "CUDA_ERROR_UNKNOWN", "simulated error"},
};

static const Error *find_error(CUresult code) {
    const Error *error = ERRORS;
    while (error->code != code && error->code != CUDA_ERROR_UNKNOWN) {
        error++;
    }
    return error;
}

CUresult cuGetErrorName(CUresult code, const char **name) {
    *name = find_error(code)->name;
    return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult code, const char **text) {
    *text = find_error(code)->text;
    return CUDA_SUCCESS;
}
