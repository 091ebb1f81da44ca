/* The made-up GPUs, on which CUDA and NVML must agree.
 *
 * Everywhere, `gpu` counts as NVML does, and a CUdevice counts within CUDA_VISIBLE_DEVICES. */
#pragma once

#include <stddef.h>

#define GPU_NAME "Simulated GPU"
#define DRIVER_VERSION "575.57.08"

enum {
    SIMULATED_CUDA_VERSION = 12090,
    MAX_GPUS = 8,
    FIRST_PCI_BUS = 0xE1,
    UUID_SIZE = 64,
    WARP_SIZE = 32,
    MAX_THREADS_PER_BLOCK = 1024,
    REGISTERS_PER_THREAD = 32,
    SHARED_BYTES_PER_BLOCK = 49152,
    ACTIVE_BLOCKS_PER_MULTIPROCESSOR = 2, /* any positive number does */
};

int gpu_count(void);
size_t gpu_total_bytes(int gpu);
void gpu_uuid(int gpu, char uuid[UUID_SIZE]);

/* The compute capability, as 80 for 8.0. */
int gpu_capability(void);
