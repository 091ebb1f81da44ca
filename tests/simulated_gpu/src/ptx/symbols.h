/* Names and their declarations. A module is large, so only what a kernel mentions is looked up. */
#pragma once

#include "ptx/lexer.h"

enum { SCOPE_BUCKETS = 1024 };

typedef struct Scope {
    Symbol *buckets[SCOPE_BUCKETS];
} Scope;

Symbol *find_symbol(Scope *scope, const char *name);
Symbol *find_or_add_symbol(Scope *scope, const char *name);

/* Reads the like of ".align 8 .b8 name[16]". The caller gives the variable its address. */
Symbol *declare_variable(Scope *scope, Lexer *lexer);

/* The start of the next line that has `directive` before `name`, or null. The search begins at
 * *after, which it moves past the name. */
const char *find_declaration(const char *text, const char *directive, const char *name,
                             const char **after);

/* A variable in global or constant memory, which gets its initial value on first use; or null. */
Symbol *find_global(Module *module, const char *name);
