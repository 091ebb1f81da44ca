/* Initialisation, and the devices that CUDA_VISIBLE_DEVICES leaves. */
#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "driver/driver.h"
#include "hardware.h"
#include "log.h"
#include "settings.h"

static pid_t initialised_by;
static int visible_gpus[MAX_GPUS];
static int visible_count;

/* Those not named are zero. A few multiprocessors keep TensorFlow's grids small. */
static const int FIXED_ATTRIBUTES[CU_DEVICE_ATTRIBUTE_MAX] = {
    [CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT] = 16,
    [CU_DEVICE_ATTRIBUTE_WARP_SIZE] = WARP_SIZE,
    [CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK] = MAX_THREADS_PER_BLOCK,
    [CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR] = 2048,
    [CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR] = 32,
    [CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X] = 1024,
    [CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y] = 1024,
    [CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z] = 64,
    [CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X] = INT_MAX,
    [CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y] = 65535,
    [CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z] = 65535,
    [CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK] = SHARED_BYTES_PER_BLOCK,
    [CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN] = 166912,
    [CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR] = 167936,
    [CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK] = 1024,
    [CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK] = 65536,
    [CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR] = 65536,
    [CU_DEVICE_ATTRIBUTE_TOTAL_CONSTANT_MEMORY] = 65536,
    [CU_DEVICE_ATTRIBUTE_CLOCK_RATE] = 1410000,
    [CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE] = 1215000,
    [CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH] = 5120,
    [CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE] = 40 << 20,
    [CU_DEVICE_ATTRIBUTE_ASYNC_ENGINE_COUNT] = 3,
    [CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING] = 1,
    [CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED] = 1,
};

int gpu_of_device(CUdevice device) {
    return visible_gpus[device];
}

/* An entry of the mask is an index or the start of a UUID. Returns -1 for an invalid one. */
static int gpu_of_entry(const char *entry) {
    for (int gpu = 0; gpu < gpu_count(); gpu++) {
        char uuid[UUID_SIZE];
        gpu_uuid(gpu, uuid);
        bool by_index = isdigit(*entry) && atoi(entry) == gpu;
        bool by_uuid = strncmp(entry, "GPU-", 4) == 0 && strncmp(uuid, entry, strlen(entry)) == 0;
        if (by_index || by_uuid) {
            return gpu;
        }
    }
    return -1;
}

static void apply_mask(const char *mask) {
    if (!mask) {
        for (; visible_count < gpu_count(); visible_count++) {
            visible_gpus[visible_count] = visible_count;
        }
        return;
    }
    char *rest = strdupa(mask);
    while (rest && visible_count < MAX_GPUS) {
        int gpu = gpu_of_entry(strsep(&rest, ","));
        if (gpu < 0) {
            break; /* as in CUDA, the list ends at its first invalid entry */
        }
        visible_gpus[visible_count++] = gpu;
    }
}

/* The mask is read here, not when the library is loaded. TensorFlow calls this in CPU jobs too. */
CUresult cuInit(unsigned) {
    if (initialised_by && initialised_by != getpid()) {
        log_call(LOG_RESOURCES, "cuInit AFTER-FORK");
        return CUDA_ERROR_NOT_INITIALIZED;
    }
    if (!initialised_by) {
        const char *mask = getenv("CUDA_VISIBLE_DEVICES");
        apply_mask(mask);
        initialised_by = getpid();
        log_call(LOG_RESOURCES, "cuInit parent=%d mask=%s shown=%d", getppid(),
                 mask ? mask : "(unset)", visible_count);
    }
    return visible_count ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDriverGetVersion(int *version) {
    *version = SIMULATED_CUDA_VERSION;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
    *count = visible_count;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    *device = ordinal;
    return ordinal >= 0 && ordinal < visible_count ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetName(char *name, int size, CUdevice) {
    snprintf(name, size, GPU_NAME);
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device) {
    *bytes = gpu_total_bytes(gpu_of_device(device));
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char *id, int size, CUdevice device) {
    snprintf(id, size, "0000:%02X:00.0", FIRST_PCI_BUS + gpu_of_device(device));
    return CUDA_SUCCESS;
}

CUresult cuDeviceCanAccessPeer(int *can, CUdevice, CUdevice) {
    *can = setting("SIMGPU_PEER", 1);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetP2PAttribute(int *value, CUdevice_P2PAttribute, CUdevice, CUdevice) {
    *value = 0;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
        *value = gpu_capability() / 10;
        break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
        *value = gpu_capability() % 10;
        break;
    case CU_DEVICE_ATTRIBUTE_PCI_BUS_ID:
        *value = FIRST_PCI_BUS + gpu_of_device(device);
        break;
    default:
        *value = attribute < CU_DEVICE_ATTRIBUTE_MAX ? FIXED_ATTRIBUTES[attribute] : 0;
        if (!*value) {
            log_call(LOG_STUBS, "attribute %d", attribute);
        }
    }
    return CUDA_SUCCESS;
}
