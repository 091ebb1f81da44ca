/* A TensorFlow device plug-in, as Apple's and Intel's are, with one device that can do nothing.
   DEVICE_TYPE is given to the compiler. */
#include "tensorflow/c/experimental/stream_executor/stream_executor.h"

static void nothing(void) {}

/* TensorFlow refuses a table with a callback missing. Each begins with its size and `ext`. */
static void fill(void *table, size_t size) {
    for (size_t i = 2; i < size / sizeof(void *); i++) {
        ((void (**)(void))table)[i] = nothing;
    }
}

static void count(const SP_Platform *, int *devices, TF_Status *) {
    *devices = 1;
}

static TF_Bool memory(const SP_Device *, int64_t *free, int64_t *total) {
    *free = *total = 1 << 30;
    return 1;
}

static void executor(const SP_Platform *, SE_CreateStreamExecutorParams *params, TF_Status *) {
    fill(params->stream_executor, SP_STREAMEXECUTOR_STRUCT_SIZE);
    params->stream_executor->device_memory_usage = memory;
}

static void timers(const SP_Platform *, SP_TimerFns *table, TF_Status *) {
    fill(table, SP_TIMER_FNS_STRUCT_SIZE);
}

void SE_InitPlugin(SE_PlatformRegistrationParams *params, TF_Status *) {
    params->platform->name = "PLUGIN";
    params->platform->type = DEVICE_TYPE;
    fill(params->platform_fns, SP_PLATFORM_FNS_STRUCT_SIZE);
    params->platform_fns->get_device_count = count;
    params->platform_fns->create_stream_executor = executor;
    params->platform_fns->create_timer_fns = timers;
    params->destroy_platform = (void *)nothing;
    params->destroy_platform_fns = (void *)nothing;
}
