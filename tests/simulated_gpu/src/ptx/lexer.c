#include "ptx/lexer.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static const char *skip_spaces(const char *at) {
    while (isspace(*at)) {
        at++;
    }
    return at;
}

bool is_word_character(char character) {
    return isalnum(character) || (character && strchr("_$%.", character));
}

/* Two colons are part of a word, as in ld.shared::cta. One ends a label. */
static bool is_double_colon(const char *at) {
    return at[0] == ':' && (at[1] == ':' || at[-1] == ':');
}

char *next_token(Lexer *lexer) {
    const char *start = skip_spaces(lexer->at), *end = start;
    if (is_word_character(*start)) {
        while (is_word_character(*end) || is_double_colon(end)) {
            end++;
        }
    } else if (*start) {
        end++;
    }
    size_t length = end - start;
    if (length >= sizeof lexer->token) {
        length = sizeof lexer->token - 1;
    }
    *(char *)mempcpy(lexer->token, start, length) = '\0';
    lexer->at = end;
    return lexer->token;
}

char peek_character(const Lexer *lexer) {
    return *skip_spaces(lexer->at);
}

bool token_is(const Lexer *lexer, const char *text) {
    return strcmp(lexer->token, text) == 0;
}

Type parse_type(const char *name) {
    bool paired = strstr(name, "x2");
    if (strcmp(name, "pred") == 0) {
        return (Type){UNSIGNED, 1, false};
    }
    if (strncmp(name, "bf16", 4) == 0) {
        return (Type){BFLOAT, 16, paired};
    }
    if (!*name || !strchr("busf", *name) || !isdigit(name[1])) {
        return (Type){0};
    }
    TypeKind kind = *name == 'f' ? FLOAT : *name == 's' ? SIGNED : UNSIGNED;
    return (Type){kind, atoi(name + 1), paired};
}

uint64_t parse_number(const char *literal) {
    bool is_float = literal[0] == '0' && literal[1] && strchr("fFdD", literal[1]);
    return is_float ? strtoull(literal + 2, NULL, 16) : strtoull(literal, NULL, 0);
}
