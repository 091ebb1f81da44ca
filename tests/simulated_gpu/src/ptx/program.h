/* A kernel and the functions that it calls, as the parser leaves them. */
#pragma once

#include <stdint.h>

#include "ptx/ptx.h"

// clang-format off
#define OPCODES(X) \
    X(add) X(addc) X(sub) X(subc) X(mul) X(mad) X(madc) X(fma) X(div) X(rem) X(abs) X(neg) \
    X(min) X(max) X(sqrt) X(rsqrt) X(rcp) X(ex2) X(lg2) X(sin) X(cos) X(tanh) X(copysign) \
    X(and) X(or) X(xor) X(not) X(shl) X(shr) X(shf) X(bfe) X(bfi) X(prmt) X(popc) X(clz) X(brev) \
    X(setp) X(selp) X(mov) X(cvt) X(cvta) X(ld) X(ldu) X(st) X(atom) X(red) \
    X(bra) X(call) X(ret) X(exit) X(trap) X(bar) X(barrier) X(shfl) X(vote) \
    X(membar) X(fence) X(griddepcontrol) X(prefetch)

/* At most 64. Any other, such as a state space, makes no difference here and is dropped. */
#define MODIFIERS(X) \
    X(lo) X(hi) X(wide) X(cc) X(sat) X(rz) X(rm) X(rp) X(rni) X(rzi) X(rmi) X(rpi) \
    X(eq) X(ne) X(lt) X(le) X(gt) X(ge) X(ls) X(hs) \
    X(equ) X(neu) X(ltu) X(leu) X(gtu) X(geu) X(num) X(nan) X(NaN) \
    X(and) X(or) X(xor) X(add) X(min) X(max) X(inc) X(cas) X(exch) \
    X(up) X(down) X(bfly) X(idx) X(l) X(clamp) X(warp) X(all) X(any) X(ballot) X(red)
// clang-format on

#define AS_OPCODE(name) OP_##name,
#define AS_MODIFIER(name) MOD_##name,
typedef enum { OPCODES(AS_OPCODE) OP_UNKNOWN } Opcode;
enum { MODIFIERS(AS_MODIFIER) MODIFIER_COUNT };

#define BIT(modifier) (UINT64_C(1) << MOD_##modifier)
#define HAS(instruction, modifier) (((instruction)->modifiers & BIT(modifier)) != 0)

/* The first registers of every thread. One with three parts has x, y and z in a row. */
enum {
    REG_THREAD_INDEX = 0,
    REG_BLOCK_INDEX = 3,
    REG_GRID_SIZE = 6,
    REG_BLOCK_SIZE = 9,
    REG_LANE = 12,
    REG_WARP,
    REG_CARRY,
    REG_SINK,
    SPECIAL_REGISTER_COUNT,
};

enum { MAX_PARAMETERS = 256 };

typedef enum { NO_TYPE, UNSIGNED, SIGNED, FLOAT, BFLOAT } TypeKind;

typedef struct {
    uint8_t kind; /* a TypeKind */
    uint8_t bits;
    bool paired; /* two such values in one register, as in f16x2 */
} Type;

/* An address that is the same for all threads is a constant. */
typedef enum { CONSTANT, REGISTER, LOCAL_ADDRESS, LABEL } OperandKind;

typedef struct {
    uint8_t kind; /* an OperandKind */
    bool negated;
    int index;      /* of a register, or of a label's instruction */
    int64_t offset; /* a constant's bits, or what is added to a register or to local memory */
} Operand;

typedef struct Symbol {
    char *name;
    Operand operand;
    int size, alignment, element_size; /* of a variable */
    struct Symbol *next;
} Symbol;

/* Functions do not recurse, so each has registers and local memory of its own in one frame. */
typedef struct Function {
    char *name;
    int start;
    int return_register; /* holds the instruction to go back to */
    int parameter_count;
    Symbol *parameters[MAX_PARAMETERS]; /* the result first */
    struct Function *next;
} Function;

typedef struct {
    Opcode opcode;
    Type type, source_type;
    uint64_t modifiers;
    Operand guard;
    Operand *operands; /* with vectors flattened, and zeros after the last */
    int operand_count;
    int destination_count; /* the operands before the first comma */
    char *mnemonic;
    char *target; /* the name of a branch's label or of a called function */
    const Function *callee;
} Instruction;

typedef struct Program {
    Module *module;
    Instruction *code;
    int length;
    int register_count, local_size, shared_size;
    bool synchronises; /* whether its threads wait for each other */
    Function *functions, *entry;
    Failure failure;
} Program;

/* Launches run one at a time, so all have their arguments here. */
extern char parameter_memory[];

Program *parse_program(Module *module, const char *kernel_name);
