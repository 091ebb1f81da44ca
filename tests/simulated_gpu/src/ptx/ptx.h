/* An interpreter for the PTX of small launches.
 *
 * Kernels that do nothing would not be enough: tfrig's step counter and its test of the loss live
 * on the GPU, so its training loop would run zero times. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    const void *image; /* null once it has been read */
    char *text;
    struct Scope *globals;
} Module;

typedef struct {
    Module *module;
    const char *name;
    struct Program *program; /* parsed at the first launch */
} Kernel;

typedef struct {
    unsigned x, y, z;
} Extent;

typedef struct {
    Extent grid, block;
    void **arguments;
    const char *packed_arguments; /* if not null, in place of `arguments` */
} Launch;

/* Why a launch did not run to its end, as one word for the log; null if it did. */
typedef const char *Failure;

/* The image is PTX, a fat binary or a cubin. It must live until module_text has been called. */
Module *module_new(const void *image);

/* The PTX without its comments, or null if the image holds only machine code. */
const char *module_text(Module *module);

/* The address of a global variable, or null. */
void *module_global(Module *module, const char *name, size_t *size);

Kernel *kernel_new(Module *module, const char *name);
Failure kernel_run(Kernel *kernel, const Launch *launch);
