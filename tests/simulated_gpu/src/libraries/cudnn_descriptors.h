/* The descriptors of cuDNN's backend API. One remembers what was set on it, and is never freed. */
#pragma once

#include <cudnn.h>

typedef struct Attribute {
    cudnnBackendAttributeName_t name;
    int64_t count;
    struct Attribute *next;
    int64_t values[]; /* narrower elements are packed */
} Attribute;

typedef struct {
    Attribute *attributes; /* the latest first */
} Descriptor;

/* Both give null where the descriptor is null or the attribute is unset. */
const Attribute *find_attribute(const Descriptor *descriptor, cudnnBackendAttributeName_t name);
Descriptor *child_descriptor(const Descriptor *descriptor, cudnnBackendAttributeName_t name);
