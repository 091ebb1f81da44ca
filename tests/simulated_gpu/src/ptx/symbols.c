#include "ptx/symbols.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* With less, XLA says "Address of buffer N must be a multiple of 100", in hexadecimal. */
enum { GLOBAL_ALIGNMENT = 256 };

static Symbol **bucket_of(Scope *scope, const char *name) {
    unsigned hash = 0;
    while (*name) {
        hash = hash * 31 + *name++;
    }
    return &scope->buckets[hash % SCOPE_BUCKETS];
}

Symbol *find_symbol(Scope *scope, const char *name) {
    Symbol *symbol = *bucket_of(scope, name);
    while (symbol && strcmp(symbol->name, name) != 0) {
        symbol = symbol->next;
    }
    return symbol;
}

Symbol *find_or_add_symbol(Scope *scope, const char *name) {
    Symbol *symbol = find_symbol(scope, name);
    if (!symbol) {
        Symbol **bucket = bucket_of(scope, name);
        symbol = malloc(sizeof *symbol);
        *symbol = (Symbol){.name = strdup(name), .next = *bucket};
        *bucket = symbol;
    }
    return symbol;
}

Symbol *declare_variable(Scope *scope, Lexer *lexer) {
    int alignment = 0, element_size = 1;
    bool is_pointer = false;
    while (*next_token(lexer) == '.') {
        Type type = parse_type(lexer->token + 1);
        if (type.kind != NO_TYPE) {
            element_size = (type.bits + 7) / 8 * (type.paired ? 2 : 1);
        } else if (token_is(lexer, ".ptr")) {
            is_pointer = true;
        } else if (token_is(lexer, ".align")) {
            int stated = atoi(next_token(lexer));
            if (!is_pointer) { /* else it is the alignment of what is pointed at */
                alignment = stated;
            }
        }
    }
    Symbol *symbol = find_or_add_symbol(scope, lexer->token);
    symbol->size = symbol->element_size = element_size;
    symbol->alignment = alignment ? alignment : element_size;
    if (peek_character(lexer) == '[') {
        next_token(lexer);
        symbol->size *= atoi(lexer->at);
        lexer->at = strchr(lexer->at, ']') + 1;
    }
    return symbol;
}

const char *find_declaration(const char *text, const char *directive, const char *name,
                             const char **after) {
    size_t length = strlen(name);
    for (const char *at = *after; (at = strstr(at, name)); at += length) {
        if (at == text || is_word_character(at[-1]) || is_word_character(at[length])) {
            continue;
        }
        const char *newline = memrchr(text, '\n', at - text);
        const char *line = newline ? newline + 1 : text;
        if (line[strspn(line, " \t")] == '.' &&
            memmem(line, at - line, directive, strlen(directive))) {
            *after = at + length;
            return line;
        }
    }
    return NULL;
}

static void read_initial_value(Lexer *lexer, char *data, int element_size) {
    bool negative = false;
    while (*next_token(lexer) && !token_is(lexer, ";")) {
        if (token_is(lexer, "-")) {
            negative = true;
        } else if (isdigit(*lexer->token)) {
            uint64_t value = negative ? -parse_number(lexer->token) : parse_number(lexer->token);
            data = mempcpy(data, &value, element_size);
            negative = false;
        }
    }
}

Symbol *find_global(Module *module, const char *name) {
    if (!module->globals) {
        module->globals = calloc(1, sizeof(Scope));
    }
    Symbol *symbol = find_symbol(module->globals, name);
    if (symbol) {
        return symbol;
    }
    const char *after = module->text;
    const char *line = find_declaration(module->text, ".global ", name, &after);
    if (!line && !(line = find_declaration(module->text, ".const ", name, &after))) {
        return NULL;
    }
    Lexer lexer = {.at = line};
    symbol = declare_variable(module->globals, &lexer);
    size_t size = (symbol->size / GLOBAL_ALIGNMENT + 1) * GLOBAL_ALIGNMENT;
    char *data = memset(aligned_alloc(GLOBAL_ALIGNMENT, size), 0, size);
    read_initial_value(&lexer, data, symbol->element_size);
    symbol->operand = (Operand){CONSTANT, .offset = (intptr_t)data};
    return symbol;
}
