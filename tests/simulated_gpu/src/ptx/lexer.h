/* The words of PTX. */
#pragma once

#include "ptx/program.h"

typedef struct {
    const char *at;
    char token[16384]; /* mangled names are long */
} Lexer;

/* Reads a word with its dots, or one other character. At the end, the token is empty. */
char *next_token(Lexer *lexer);
char peek_character(const Lexer *lexer);
bool token_is(const Lexer *lexer, const char *text);
bool is_word_character(char character);

/* The type that a name such as "f32" stands for; NO_TYPE for any other word. */
Type parse_type(const char *name);

/* The bits of a literal. PTX writes a float's in hexadecimal, after 0f or 0d. */
uint64_t parse_number(const char *literal);
