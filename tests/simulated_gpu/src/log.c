#include "log.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "driver/driver.h"
#include "settings.h"

static int log_file = -1;
static LogLevel last_level;
static pid_t opened_by;

/* Opens the log once in each process: a job may name another than its fork server did. */
static void open_log(void) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pid_t pid = getpid();
    if (__atomic_load_n(&opened_by, __ATOMIC_ACQUIRE) == pid) {
        return;
    }
    pthread_mutex_lock(&lock);
    if (opened_by != pid) {
        const char *path = getenv("SIMGPU_LOG");
        last_level = setting("SIMGPU_LEVEL", LOG_WORK);
        log_file = -1;
        if (path && *path) {
            log_file = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0644);
            if (log_file < 0) {
                perror("SIMGPU_LOG");
            }
        }
        __atomic_store_n(&opened_by, pid, __ATOMIC_RELEASE);
    }
    pthread_mutex_unlock(&lock);
}

void log_call(LogLevel level, const char *format, ...) {
    open_log();
    if (log_file < 0 || level > last_level) {
        return;
    }
    char message[360], line[400];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    /* One write a line, so that those of several processes do not mix. */
    int length =
        snprintf(line, sizeof line, "%d %.4f %s\n", opened_by, monotonic_seconds(), message);
    if (write(log_file, line, length) < 0) {
        perror("SIMGPU_LOG");
        log_file = -1;
    }
}

void log_library_launch(const char *name, bool computed) {
    log_call(LOG_WORK, "launch card=%d %s %s", current_gpu(), computed ? "ran" : "library", name);
}

void log_stub(const char *name) {
    log_call(LOG_STUBS, "stub %s", name);
}

double monotonic_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}
