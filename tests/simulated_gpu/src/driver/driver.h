/* What the parts of libcuda share with each other and with libcudart. */
#pragma once

#include <cuda.h>
#include <stdbool.h>

enum { PINNED_HOST = -1 }; /* in place of a GPU's number */

int gpu_of_device(CUdevice device);

/* Of the calling thread's context; the first visible device where it has none. */
CUdevice current_device(void);
int current_gpu(void);

CUcontext context_of_device(CUdevice device);
int gpu_of_stream(CUstream stream);

/* Whether both addresses are in allocations, and those are not on the same GPU. */
bool on_different_gpus(CUdeviceptr first, CUdeviceptr second);
