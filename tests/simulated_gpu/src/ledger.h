/* Which process holds how much of each GPU's memory. In the file that SIMGPU_LEDGER names,
 * processes compete for it and NVML can list them. What a dead process held is free. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

enum { MAX_HOLDERS = 256 };

typedef struct {
    pid_t pid;
    size_t bytes;
} Holding;

/* Charges this process, unless that much is not free. */
bool ledger_charge(int gpu, size_t bytes);
void ledger_refund(int gpu, size_t bytes);
size_t ledger_free_bytes(int gpu);

/* Returns how many holdings it filled in. */
unsigned ledger_holdings(int gpu, Holding holdings[MAX_HOLDERS]);
