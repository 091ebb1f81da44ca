/* Streams and events. All work is done at once, so a wait is only a line in the log, and the
 * stubs' success answers every query. */
#include <stdlib.h>

#include "driver/driver.h"
#include "log.h"

struct CUstream_st {
    CUdevice device;
};

struct CUevent_st {
    double seconds;
};

static CUdevice device_of_stream(CUstream stream) {
    bool is_default = !stream || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
    return is_default ? current_device() : stream->device;
}

int gpu_of_stream(CUstream stream) {
    return gpu_of_device(device_of_stream(stream));
}

CUresult cuStreamCreate(CUstream *stream, unsigned) {
    *stream = malloc(sizeof **stream);
    (*stream)->device = current_device();
    return CUDA_SUCCESS;
}

CUresult cuStreamCreateWithPriority(CUstream *stream, unsigned flags, int) {
    return cuStreamCreate(stream, flags);
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext *context) {
    *context = context_of_device(device_of_stream(stream));
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
    log_call(LOG_WORK, "sync card=%d stream", gpu_of_stream(stream));
    return CUDA_SUCCESS;
}

CUresult cuLaunchHostFunc(CUstream, CUhostFn function, void *data) {
    function(data);
    return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream, CUstreamCaptureStatus *status) {
    *status = CU_STREAM_CAPTURE_STATUS_NONE;
    return CUDA_SUCCESS;
}

/* A stub's success would drop the graph's work in silence. */
CUresult cuGraphCreate(CUgraph *, unsigned) {
    log_call(LOG_RESOURCES, "UNSUPPORTED CUDA graphs");
    return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuEventCreate(CUevent *event, unsigned) {
    *event = calloc(1, sizeof **event);
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
    free(event);
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
    event->seconds = monotonic_seconds();
    log_call(LOG_EVENTS, "event card=%d", gpu_of_stream(stream));
    return CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent) {
    log_call(LOG_WORK, "sync card=%d event", current_gpu());
    return CUDA_SUCCESS;
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
    *milliseconds = 1e3 * (end->seconds - start->seconds) + 1e-3; /* it must be positive */
    return CUDA_SUCCESS;
}
