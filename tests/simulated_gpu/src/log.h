/* The call log, which calls.py reads. */
#pragma once

#include <stdbool.h>

/* SIMGPU_LEVEL is the last of these that is written. */
typedef enum { LOG_RESOURCES, LOG_WORK, LOG_EVENTS, LOG_STUBS } LogLevel;

void log_call(LogLevel level, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* A cuBLAS or cuDNN call that launches a kernel on a real GPU, and whether we computed it. */
void log_library_launch(const char *name, bool computed);

void log_stub(const char *name);

double monotonic_seconds(void);
