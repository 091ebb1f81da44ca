/* Turns the text of a kernel, and of the functions that it calls, into a Program. The real ptxas
 * has accepted that text, so nothing here checks its syntax. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "hardware.h"
#include "log.h"
#include "ptx/symbols.h"

enum {
    MAX_OPERANDS = 300,
    SPARE_OPERANDS = 5, /* so that an instruction may read more than it has */
    CODE_CHUNK = 256,
    SHARED_MEMORY_SIZE = 1 << 20,
    DYNAMIC_SHARED_OFFSET = 1 << 17, /* past every variable of a fixed size */
};

#define AS_TEXT(name) #name,
static const char *const OPCODE_NAMES[] = {OPCODES(AS_TEXT)};
static const char *const MODIFIER_NAMES[] = {MODIFIERS(AS_TEXT)};
static const char *const SPECIAL_REGISTER_NAMES[SPECIAL_REGISTER_COUNT] = {
    "%tid.x",    "%tid.y",  "%tid.z",  "%ctaid.x", "%ctaid.y", "%ctaid.z", "%nctaid.x", "%nctaid.y",
    "%nctaid.z", "%ntid.x", "%ntid.y", "%ntid.z",  "%laneid",  "%warpid",  "%carry",    "_",
};

_Alignas(64) char parameter_memory[1 << 16];

/* The state of one function's parse. */
typedef struct {
    Program *program;
    Scope scope;
    Lexer lexer;
} Parser;

/* Returns `count` for a name that is not there. */
static int index_of(const char *name, const char *const names[], int count) {
    int index = 0;
    while (index < count && strcmp(name, names[index]) != 0) {
        index++;
    }
    return index;
}

/* Makes room for a variable after the `used` bytes, and returns its offset. */
static int reserve(int *used, const Symbol *variable) {
    int offset = (*used + variable->alignment - 1) / variable->alignment * variable->alignment;
    *used = offset + variable->size;
    return offset;
}

static Operand add_register(Parser *parser, const char *name) {
    Operand operand = {REGISTER, .index = parser->program->register_count++};
    find_or_add_symbol(&parser->scope, name)->operand = operand;
    return operand;
}

static Symbol *declare_local(Parser *parser) {
    Symbol *variable = declare_variable(&parser->scope, &parser->lexer);
    variable->operand =
        (Operand){LOCAL_ADDRESS, .offset = reserve(&parser->program->local_size, variable)};
    return variable;
}

static Symbol *declare_argument(Parser *parser, int *used) {
    Symbol *variable = declare_variable(&parser->scope, &parser->lexer);
    char *address = parameter_memory + reserve(used, variable);
    variable->operand = (Operand){CONSTANT, .offset = (intptr_t)address};
    return variable;
}

static Symbol *declare_shared(Parser *parser, Lexer *lexer) {
    static char *memory; /* below 4 GiB, as kernels keep its addresses in 32 bits */
    if (!memory) {
        memory = mmap(NULL, SHARED_MEMORY_SIZE, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_32BIT, -1, 0);
    }
    Symbol *variable = declare_variable(&parser->scope, lexer);
    int offset =
        variable->size ? reserve(&parser->program->shared_size, variable) : DYNAMIC_SHARED_OFFSET;
    variable->operand = (Operand){CONSTANT, .offset = (intptr_t)(memory + offset)};
    return variable;
}

static Operand module_variable(Parser *parser, const char *name) {
    Module *module = parser->program->module;
    const char *after = module->text;
    Lexer shared = {.at = find_declaration(module->text, ".shared ", name, &after)};
    const Symbol *variable =
        shared.at ? declare_shared(parser, &shared) : find_global(module, name);
    if (variable) {
        return variable->operand;
    }
    parser->program->failure = "unknown-name";
    log_call(LOG_RESOURCES, "UNSUPPORTED name %s", name);
    return (Operand){0};
}

static Operand parse_operand(Parser *parser, const char *word) {
    if (isdigit(*word)) {
        return (Operand){CONSTANT, .offset = parse_number(word)};
    }
    if (strcmp(word, "WARP_SZ") == 0) {
        return (Operand){CONSTANT, .offset = WARP_SIZE};
    }
    const Symbol *known = find_symbol(&parser->scope, word);
    if (known) {
        return known->operand;
    }
    int special = index_of(word, SPECIAL_REGISTER_NAMES, SPECIAL_REGISTER_COUNT);
    if (special < SPECIAL_REGISTER_COUNT) {
        return (Operand){REGISTER, .index = special};
    }
    return *word == '%' ? add_register(parser, word) : module_variable(parser, word);
}

/* Reads "@p" or "@!p" if it is there, and leaves the lexer at the mnemonic. */
static Operand parse_guard(Parser *parser) {
    Lexer *lexer = &parser->lexer;
    if (!token_is(lexer, "@")) {
        return (Operand){CONSTANT, .offset = 1};
    }
    bool negated = *next_token(lexer) == '!';
    Operand guard = parse_operand(parser, negated ? next_token(lexer) : lexer->token);
    guard.negated = negated;
    next_token(lexer);
    return guard;
}

static void parse_mnemonic(Instruction *instruction, char *mnemonic) {
    instruction->mnemonic = strdup(mnemonic);
    instruction->opcode = index_of(strsep(&mnemonic, "."), OPCODE_NAMES, OP_UNKNOWN);
    while (mnemonic) {
        const char *part = strsep(&mnemonic, ".");
        Type type = parse_type(part);
        int modifier = index_of(part, MODIFIER_NAMES, MODIFIER_COUNT);
        if (modifier < MODIFIER_COUNT) {
            instruction->modifiers |= UINT64_C(1) << modifier;
        } else if (type.kind != NO_TYPE && instruction->type.kind == NO_TYPE) {
            instruction->type = type;
        } else if (type.kind != NO_TYPE) {
            instruction->source_type = type;
        }
    }
    Type type = instruction->type;
    bool integer_pair = type.paired && (type.kind == UNSIGNED || type.kind == SIGNED);
    bool reducing_barrier = (instruction->opcode == OP_bar || instruction->opcode == OP_barrier) &&
                            HAS(instruction, red);
    if (type.bits > 64 || integer_pair || reducing_barrier) {
        instruction->opcode = OP_UNKNOWN;
    }
}

static void parse_operands(Parser *parser, Instruction *instruction) {
    Lexer *lexer = &parser->lexer;
    Operand operands[MAX_OPERANDS];
    int count = 0, depth = 0, sign = 1;
    bool negated = false, is_offset = false;
    while (*next_token(lexer) && !token_is(lexer, ";")) {
        char first = *lexer->token;
        if (is_word_character(first)) {
            if (is_offset) {
                operands[count - 1].offset += sign * parse_number(lexer->token);
            } else if (instruction->opcode == OP_bra ||
                       (instruction->opcode == OP_call && depth == 0)) {
                instruction->target = strdup(lexer->token);
            } else {
                Operand operand = parse_operand(parser, lexer->token);
                operand.offset = sign * (uint64_t)operand.offset;
                operand.negated = negated;
                operands[count++] = operand;
            }
            sign = 1;
            negated = is_offset = false;
        } else if (first == '{' || first == '(') {
            depth++;
        } else if (first == '}' || first == ')') {
            depth--;
        } else if (first == ',' && depth == 0 && instruction->destination_count == 0) {
            instruction->destination_count = count;
        } else if (first == '!') {
            negated = true;
        } else if (first == '-') {
            sign = -1;
        } else if (first == '+') {
            is_offset = true;
        }
    }
    instruction->operand_count = count;
    instruction->operands = calloc(count + SPARE_OPERANDS, sizeof(Operand));
    memcpy(instruction->operands, operands, count * sizeof(Operand));
}

static void parse_instruction(Parser *parser) {
    Program *program = parser->program;
    Instruction instruction = {.guard = parse_guard(parser)};
    parse_mnemonic(&instruction, parser->lexer.token);
    parse_operands(parser, &instruction);
    Opcode opcode = instruction.opcode;
    if (opcode == OP_bar || opcode == OP_barrier || opcode == OP_shfl || opcode == OP_vote) {
        program->synchronises = true;
    }
    if (program->length % CODE_CHUNK == 0) {
        program->code =
            reallocarray(program->code, program->length + CODE_CHUNK, sizeof instruction);
    }
    program->code[program->length++] = instruction;
}

static void parse_directive(Parser *parser) {
    Lexer *lexer = &parser->lexer;
    if (strncmp(lexer->token, ".reg", 4) == 0) {
        /* Those that begin with % come in ranges, and are added when they are used. */
        while (*next_token(lexer) != ';') {
            if (isalpha(*lexer->token) || *lexer->token == '_') {
                add_register(parser, lexer->token);
            }
        }
    } else if (token_is(lexer, ".local") || token_is(lexer, ".param")) {
        declare_local(parser);
    } else if (token_is(lexer, ".shared")) {
        declare_shared(parser, lexer);
    } else {
        lexer->at = strchr(lexer->at, token_is(lexer, ".loc") ? '\n' : ';');
    }
}

static void parse_body(Parser *parser) {
    Lexer *lexer = &parser->lexer;
    for (int depth = 1; depth > 0 && *next_token(lexer);) {
        if (token_is(lexer, "{")) {
            depth++;
        } else if (token_is(lexer, "}")) {
            depth--;
        } else if (*lexer->token == '.') {
            parse_directive(parser);
        } else if (peek_character(lexer) == ':') {
            find_or_add_symbol(&parser->scope, lexer->token)->operand =
                (Operand){LABEL, .index = parser->program->length};
            next_token(lexer);
        } else if (!token_is(lexer, ";")) {
            parse_instruction(parser);
        }
    }
}

static Function *parse_function(Program *program, const char *name, bool is_entry);

/* Gives branches, calls and returns their targets. A callee's code goes after its caller's. */
static void resolve_targets(Parser *parser, const Function *function, bool is_entry) {
    Program *program = parser->program;
    for (int i = function->start, end = program->length; i < end; i++) {
        Instruction *instruction = &program->code[i];
        if (instruction->opcode == OP_bra) {
            instruction->operands[0] =
                find_or_add_symbol(&parser->scope, instruction->target)->operand;
        } else if (instruction->opcode == OP_ret && is_entry) {
            instruction->opcode = OP_exit;
        } else if (instruction->opcode == OP_ret) {
            instruction->operands[0] = (Operand){REGISTER, .index = function->return_register};
        } else if (instruction->opcode == OP_call) {
            const Function *callee = parse_function(program, instruction->target, false);
            instruction = &program->code[i]; /* the code may have moved */
            instruction->callee = callee;
            if (!callee) { /* such as printf, which the driver would provide */
                instruction->opcode = OP_UNKNOWN;
                instruction->mnemonic = instruction->target;
            }
        }
    }
}

/* Passes over prototypes, which end in a semicolon. */
static const char *find_definition(const char *text, const char *directive, const char *name) {
    const char *after = text, *line;
    do {
        line = find_declaration(text, directive, name, &after);
    } while (line && *strpbrk(after, "{;") == ';');
    return line;
}

static Function *parse_function(Program *program, const char *name, bool is_entry) {
    for (Function *parsed = program->functions; parsed; parsed = parsed->next) {
        if (strcmp(parsed->name, name) == 0) {
            return parsed;
        }
    }
    const char *line = find_definition(program->module->text, is_entry ? ".entry" : ".func", name);
    if (!line) {
        return NULL;
    }
    Function *function = malloc(sizeof *function);
    *function = (Function){
        .name = strdup(name),
        .start = program->length,
        .return_register = program->register_count++,
        .next = program->functions,
    };
    program->functions = function;

    Parser parser = {.program = program, .lexer.at = line};
    int argument_bytes = 0;
    while (*next_token(&parser.lexer) != '{') {
        if (token_is(&parser.lexer, ".param")) {
            function->parameters[function->parameter_count++] =
                is_entry ? declare_argument(&parser, &argument_bytes) : declare_local(&parser);
        }
    }
    parse_body(&parser);
    resolve_targets(&parser, function, is_entry);
    return function;
}

Program *parse_program(Module *module, const char *kernel_name) {
    Program *program = malloc(sizeof *program);
    *program = (Program){.module = module, .register_count = SPECIAL_REGISTER_COUNT};
    if (!module_text(module) || !(program->entry = parse_function(program, kernel_name, true))) {
        program->failure = "no-ptx";
    }
    return program;
}
