#include "hardware.h"

#include <stdio.h>

#include "settings.h"

int gpu_count(void) {
    long count = setting("SIMGPU_CARDS", 2);
    return count < MAX_GPUS ? count : MAX_GPUS;
}

size_t gpu_total_bytes(int gpu) {
    return (size_t)setting_at("SIMGPU_MIB", gpu, 16384) << 20;
}

void gpu_uuid(int gpu, char uuid[UUID_SIZE]) {
    snprintf(uuid, UUID_SIZE, "GPU-5151%04x-0000-4000-8000-%012x", 0xa000 + gpu, gpu);
}

int gpu_capability(void) {
    return setting("SIMGPU_CC", 80);
}
