#include "ledger.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "hardware.h"

typedef struct {
    pid_t pid;
    size_t bytes[MAX_GPUS];
} Account;

static Account *accounts;
static int ledger_file = -1;
static pthread_mutex_t thread_lock = PTHREAD_MUTEX_INITIALIZER;

static void require(bool succeeded) {
    if (!succeeded) {
        perror("SIMGPU_LEDGER");
        abort();
    }
}

/* Follows the variable, since one process of tests names a new ledger for each. */
static void open_ledger(void) {
    static char *opened;
    const char *path = getenv("SIMGPU_LEDGER") ? getenv("SIMGPU_LEDGER") : "";
    if (opened && strcmp(opened, path) == 0) {
        return;
    }
    size_t size = MAX_HOLDERS * sizeof *accounts;
    if (opened) {
        free(opened);
        require(munmap(accounts, size) == 0 && (ledger_file < 0 || close(ledger_file) == 0));
        ledger_file = -1;
    }
    opened = strdup(path);
    int flags = MAP_PRIVATE | MAP_ANONYMOUS;
    if (*path) {
        ledger_file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0644);
        require(ledger_file >= 0 && ftruncate(ledger_file, size) == 0);
        flags = MAP_SHARED;
    }
    accounts = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, ledger_file, 0);
    require(accounts != MAP_FAILED);
}

static void lock_ledger(void) {
    pthread_mutex_lock(&thread_lock);
    open_ledger();
    require(ledger_file < 0 || TEMP_FAILURE_RETRY(lockf(ledger_file, F_LOCK, 0)) == 0);
}

static void unlock_ledger(void) {
    require(ledger_file < 0 || lockf(ledger_file, F_ULOCK, 0) == 0);
    pthread_mutex_unlock(&thread_lock);
}

/* Not kill(pid, 0), to which a zombie is alive. */
static bool is_alive(pid_t pid) {
    char link[32], target[8];
    snprintf(link, sizeof link, "/proc/%d/exe", pid);
    return pid && readlink(link, target, sizeof target) > 0;
}

static bool holds(const Account *account, int gpu) {
    return account->bytes[gpu] && is_alive(account->pid);
}

static Account *own_account(void) {
    static Account *own;
    if (own && own->pid == getpid()) {
        return own;
    }
    for (own = accounts; own < accounts + MAX_HOLDERS; own++) {
        if (own->pid == getpid() || !is_alive(own->pid)) {
            *own = (Account){.pid = getpid()};
            return own;
        }
    }
    fputs("SIMGPU_LEDGER: too many processes\n", stderr);
    abort();
}

static size_t free_bytes(int gpu) {
    size_t total = gpu_total_bytes(gpu), used = 0;
    for (int i = 0; i < MAX_HOLDERS; i++) {
        if (holds(&accounts[i], gpu)) {
            used += accounts[i].bytes[gpu];
        }
    }
    return used < total ? total - used : 0;
}

bool ledger_charge(int gpu, size_t bytes) {
    lock_ledger();
    Account *own = own_account();
    bool fits = bytes <= free_bytes(gpu);
    if (fits) {
        own->bytes[gpu] += bytes;
    }
    unlock_ledger();
    return fits;
}

void ledger_refund(int gpu, size_t bytes) {
    lock_ledger();
    own_account()->bytes[gpu] -= bytes;
    unlock_ledger();
}

size_t ledger_free_bytes(int gpu) {
    lock_ledger();
    size_t bytes = free_bytes(gpu);
    unlock_ledger();
    return bytes;
}

unsigned ledger_holdings(int gpu, Holding holdings[MAX_HOLDERS]) {
    unsigned count = 0;
    lock_ledger();
    for (int i = 0; i < MAX_HOLDERS; i++) {
        if (holds(&accounts[i], gpu)) {
            holdings[count++] = (Holding){accounts[i].pid, accounts[i].bytes[gpu]};
        }
    }
    unlock_ledger();
    return count;
}
