/* Allocations. A GPU's memory is the host's, and costs nothing until it is touched. */
#include <pthread.h>
#include <sys/mman.h>

#include "driver/driver.h"
#include "hardware.h"
#include "ledger.h"
#include "log.h"

enum { MAX_ALLOCATIONS = 4096, GRANULARITY = 2 << 20 };

typedef struct {
    CUdeviceptr address; /* zero in an unused entry */
    size_t size;
    int gpu;
    CUdevice device;
} Allocation;

static Allocation allocations[MAX_ALLOCATIONS];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static CUdeviceptr map_pages(size_t size) {
    void *pages = mmap(NULL, size ? size : 1, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return pages == MAP_FAILED ? 0 : (CUdeviceptr)pages;
}

static Allocation *find_allocation(CUdeviceptr address) {
    for (Allocation *each = allocations; each < allocations + MAX_ALLOCATIONS; each++) {
        if (address >= each->address && address < each->address + each->size) {
            return each;
        }
    }
    return NULL;
}

static Allocation *unused_entry(void) {
    for (Allocation *each = allocations; each < allocations + MAX_ALLOCATIONS; each++) {
        if (!each->address) {
            return each;
        }
    }
    return NULL;
}

/* Returns null if it does not fit. */
static Allocation *allocate(size_t size, int gpu, CUdevice device) {
    pthread_mutex_lock(&lock);
    Allocation *allocation = unused_entry();
    CUdeviceptr address = allocation ? map_pages(size) : 0;
    bool fits = address && (gpu == PINNED_HOST || ledger_charge(gpu, size));
    if (fits) {
        *allocation = (Allocation){address, size, gpu, device};
    } else if (address) {
        munmap((void *)address, size);
    }
    pthread_mutex_unlock(&lock);
    log_call(LOG_RESOURCES, "%s card=%d bytes=%zu", fits ? "alloc" : "alloc-refused", gpu, size);
    return fits ? allocation : NULL;
}

bool on_different_gpus(CUdeviceptr first, CUdeviceptr second) {
    const Allocation *a = find_allocation(first), *b = find_allocation(second);
    return a && b && a->gpu != b->gpu;
}

CUresult cuMemGetInfo(size_t *free_bytes, size_t *total_bytes) {
    *free_bytes = ledger_free_bytes(current_gpu());
    *total_bytes = gpu_total_bytes(current_gpu());
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size) {
    const Allocation *allocation = allocate(size, current_gpu(), current_device());
    *address = allocation ? allocation->address : 0;
    return allocation ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemHostAlloc(void **address, size_t size, unsigned) {
    const Allocation *allocation = allocate(size, PINNED_HOST, current_device());
    *address = allocation ? (void *)allocation->address : NULL;
    return allocation ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemFree(CUdeviceptr address) {
    pthread_mutex_lock(&lock);
    Allocation *allocation = find_allocation(address);
    if (allocation) {
        munmap((void *)allocation->address, allocation->size);
        if (allocation->gpu != PINNED_HOST) {
            ledger_refund(allocation->gpu, allocation->size);
        }
        log_call(LOG_RESOURCES, "free card=%d bytes=%zu", allocation->gpu, allocation->size);
        *allocation = (Allocation){0};
    }
    pthread_mutex_unlock(&lock);
    return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *address) {
    return cuMemFree((CUdeviceptr)address);
}

/* TensorFlow's allocator takes its memory through the virtual memory calls. Here a handle is an
 * allocation, a reservation is usable memory already, and mapping moves the one to the other. */

CUresult cuMemGetAllocationGranularity(size_t *granularity, const CUmemAllocationProp *,
                                       CUmemAllocationGranularity_flags) {
    *granularity = GRANULARITY;
    return CUDA_SUCCESS;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size,
                     const CUmemAllocationProp *properties, unsigned long long) {
    CUmemLocation location = properties->location;
    int gpu =
        location.type == CU_MEM_LOCATION_TYPE_DEVICE ? gpu_of_device(location.id) : PINNED_HOST;
    *handle = (CUmemGenericAllocationHandle)allocate(size, gpu, location.id);
    return *handle ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemAddressReserve(CUdeviceptr *address, size_t size, size_t, CUdeviceptr,
                             unsigned long long) {
    CUdeviceptr pages = map_pages(size + GRANULARITY);
    *address = (pages + GRANULARITY - 1) / GRANULARITY * GRANULARITY;
    return pages ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemMap(CUdeviceptr address, size_t, size_t, CUmemGenericAllocationHandle handle,
                  unsigned long long) {
    Allocation *allocation = (Allocation *)handle;
    pthread_mutex_lock(&lock);
    munmap((void *)allocation->address, allocation->size);
    allocation->address = address;
    pthread_mutex_unlock(&lock);
    return CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
    return cuMemFree(((Allocation *)handle)->address);
}

CUresult cuMemGetAddressRange(CUdeviceptr *base, size_t *size, CUdeviceptr address) {
    const Allocation *allocation = find_allocation(address);
    if (!allocation) {
        return CUDA_ERROR_NOT_FOUND;
    }
    if (base) {
        *base = allocation->address;
    }
    if (size) {
        *size = allocation->size;
    }
    return CUDA_SUCCESS;
}

/* A module's globals are in no allocation, yet need a device: an error for them aborts the
 * process in XLA's first copy within a GPU. */
CUresult cuPointerGetAttribute(void *value, CUpointer_attribute attribute, CUdeviceptr address) {
    const Allocation *allocation = find_allocation(address);
    CUdevice device = allocation ? allocation->device : current_device();
    if (attribute == CU_POINTER_ATTRIBUTE_CONTEXT) {
        *(CUcontext *)value = context_of_device(device);
    } else if (attribute == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL) {
        *(int *)value = device;
    } else if (!allocation) {
        return CUDA_ERROR_INVALID_VALUE;
    } else if (attribute == CU_POINTER_ATTRIBUTE_MEMORY_TYPE) {
        *(unsigned *)value =
            allocation->gpu == PINNED_HOST ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
    } else {
        *(unsigned *)value = 0;
    }
    return CUDA_SUCCESS;
}
