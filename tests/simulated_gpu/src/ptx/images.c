/* Finds the PTX in a module's image. Every fat binary met in the wheel has some (compute_90). */
#include <elf.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "ptx/ptx.h"

#define FAT_BINARY_MAGIC "\x50\xED\x55\xBA"

enum { ENTRY_IS_PTX = 1, ENTRY_IS_LZ4 = 0x2000, LZ4_SHORTEST_MATCH = 4 };

/* NVIDIA does not document these layouts. The entries follow the header. */
typedef struct {
    char magic[4], unknown[4];
    uint64_t entries_size;
} FatBinary;

typedef struct {
    uint16_t kind, unknown_1;
    uint32_t header_size;
    uint64_t payload_size;
    char unknown_2[24];
    uint64_t flags, unknown_3, unpacked_size;
} Entry;

/* A length of 15 goes on in the next bytes, up to the first that is not 255. */
static size_t lz4_length(size_t length, const uint8_t **in) {
    if (length == 15) {
        do {
            length += **in;
        } while (*(*in)++ == 255);
    }
    return length;
}

static char *lz4_unpack(const uint8_t *in, size_t size) {
    char *text = calloc(1, size + 1), *out = text;
    for (;;) {
        uint8_t token = *in++;
        size_t literals = lz4_length(token >> 4, &in);
        out = mempcpy(out, in, literals);
        in += literals;
        if (out >= text + size) {
            return text;
        }
        const char *match = out - (in[0] | in[1] << 8);
        in += 2;
        /* Byte by byte, as a match may overlap what it writes. */
        for (size_t n = lz4_length(token & 15, &in) + LZ4_SHORTEST_MATCH; n > 0; n--) {
            *out++ = *match++;
        }
    }
}

static char *text_of_fat_binary(const FatBinary *binary) {
    const char *at = (const char *)(binary + 1), *end = at + binary->entries_size;
    while (at < end) {
        const Entry *entry = (const Entry *)at;
        const char *payload = at + entry->header_size;
        if (entry->kind == ENTRY_IS_PTX) {
            return entry->flags & ENTRY_IS_LZ4
                       ? lz4_unpack((const uint8_t *)payload, entry->unpacked_size)
                       : strndup(payload, entry->payload_size);
        }
        at = payload + entry->payload_size;
    }
    return NULL;
}

static char *text_of_image(const void *image) {
    if (memcmp(image, FAT_BINARY_MAGIC, strlen(FAT_BINARY_MAGIC)) == 0) {
        return text_of_fat_binary(image);
    }
    return memcmp(image, ELFMAG, SELFMAG) == 0 ? NULL : strdup(image);
}

Module *module_new(const void *image) {
    Module *module = malloc(sizeof *module);
    *module = (Module){.image = image};
    return module;
}

const char *module_text(Module *module) {
    if (module->image) {
        module->text = text_of_image(module->image);
        module->image = NULL;
        for (char *comment = module->text; comment && (comment = strstr(comment, "//"));) {
            memset(comment, ' ', strcspn(comment, "\n"));
        }
    }
    return module->text;
}
