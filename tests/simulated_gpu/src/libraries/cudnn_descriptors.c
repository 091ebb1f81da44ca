#include "libraries/cudnn_descriptors.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

static size_t element_size(cudnnBackendAttributeType_t type) {
    switch (type) {
    case CUDNN_TYPE_BOOLEAN:
    case CUDNN_TYPE_CHAR:
        return 1;
    case CUDNN_TYPE_HANDLE:
    case CUDNN_TYPE_INT64:
    case CUDNN_TYPE_DOUBLE:
    case CUDNN_TYPE_VOID_PTR:
    case CUDNN_TYPE_BACKEND_DESCRIPTOR:
    case CUDNN_TYPE_FRACTION:
        return 8;
    default:
        return 4;
    }
}

const Attribute *find_attribute(const Descriptor *descriptor, cudnnBackendAttributeName_t name) {
    const Attribute *attribute = descriptor ? descriptor->attributes : NULL;
    while (attribute && attribute->name != name) {
        attribute = attribute->next;
    }
    return attribute;
}

Descriptor *child_descriptor(const Descriptor *descriptor, cudnnBackendAttributeName_t name) {
    const Attribute *attribute = find_attribute(descriptor, name);
    return attribute ? (Descriptor *)attribute->values[0] : NULL;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t,
                                           cudnnBackendDescriptor_t *descriptor) {
    *descriptor = calloc(1, sizeof(Descriptor));
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t handle,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t count,
                                       const void *values) {
    Descriptor *descriptor = handle;
    Attribute *attribute = calloc(1, sizeof *attribute + (count + 1) * sizeof(int64_t));
    *attribute = (Attribute){name, count, descriptor->attributes};
    if (values) {
        memcpy(attribute->values, values, count * element_size(type));
    }
    descriptor->attributes = attribute;
    return CUDNN_STATUS_SUCCESS;
}

/* Every heuristic has one result: a configuration whose engine leads back to the graph. */
static void configure_engine(Descriptor *configuration, const Descriptor *heuristic) {
    const cudnnBackendAttributeType_t type = CUDNN_TYPE_BACKEND_DESCRIPTOR;
    Descriptor *graph = child_descriptor(heuristic, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH);
    Descriptor *engine = calloc(1, sizeof *engine);
    cudnnBackendSetAttribute(engine, CUDNN_ATTR_ENGINE_OPERATION_GRAPH, type, 1, &graph);
    cudnnBackendSetAttribute(configuration, CUDNN_ATTR_ENGINECFG_ENGINE, type, 1, &engine);
}

static void copy_out(const Attribute *attribute, cudnnBackendAttributeType_t type, int64_t capacity,
                     void *values) {
    int64_t count = attribute->count < capacity ? attribute->count : capacity;
    if (type != CUDNN_TYPE_BACKEND_DESCRIPTOR) {
        memcpy(values, attribute->values, count * element_size(type));
        return;
    }
    /* The caller has created the descriptors, and wants them filled in. */
    for (int64_t i = 0; i < count; i++) {
        *((Descriptor **)values)[i] = *(Descriptor *)attribute->values[i];
    }
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t descriptor,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t capacity,
                                       int64_t *count, void *values) {
    const Attribute *attribute = find_attribute(descriptor, name);
    bool wants_values = capacity > 0 && values;
    int64_t available = 0;
    if (name == CUDNN_ATTR_ENGINEHEUR_RESULTS) {
        available = 1;
        if (wants_values) {
            configure_engine(*(Descriptor **)values, descriptor);
        }
    } else if (attribute) {
        available = attribute->count;
        if (wants_values) {
            copy_out(attribute, type, capacity, values);
        }
    } else if (type == CUDNN_TYPE_INT64) {
        /* Unset, such as a workspace's size, it reads as zero. But there is one engine. */
        available = 1;
        if (wants_values) {
            *(int64_t *)values = name == CUDNN_ATTR_OPERATIONGRAPH_ENGINE_GLOBAL_COUNT;
        }
    }
    if (count) {
        *count = available;
    }
    return CUDNN_STATUS_SUCCESS;
}
