#include "settings.h"

#include <stdlib.h>
#include <string.h>

long setting(const char *name, long fallback) {
    return setting_at(name, 0, fallback);
}

long setting_at(const char *name, int index, long fallback) {
    const char *entry = getenv(name);
    if (!entry || !*entry) {
        return fallback;
    }
    for (const char *comma; index > 0 && (comma = strchr(entry, ',')); index--) {
        entry = comma + 1;
    }
    return atol(entry);
}
