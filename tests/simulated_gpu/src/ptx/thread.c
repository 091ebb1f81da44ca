/* Steps one thread through its instructions: control flow, memory, moves and comparisons. */
#include <math.h>
#include <string.h>

#include "log.h"
#include "ptx/execution.h"

/* An address below this came from memory that a skipped kernel should have filled. */
enum { LOWEST_ADDRESS = 1 << 16 };

/* The comparisons that hold, for each way in which two values can stand to each other. */
#define WHEN_UNEQUAL (BIT(num) | BIT(ne) | BIT(neu))
#define WHEN_LESS (WHEN_UNEQUAL | BIT(lt) | BIT(ltu) | BIT(lo) | BIT(le) | BIT(leu) | BIT(ls))
#define WHEN_GREATER (WHEN_UNEQUAL | BIT(gt) | BIT(gtu) | BIT(hi) | BIT(ge) | BIT(geu) | BIT(hs))
#define WHEN_EQUAL                                                                                 \
    (BIT(num) | BIT(eq) | BIT(equ) | BIT(le) | BIT(leu) | BIT(ls) | BIT(ge) | BIT(geu) | BIT(hs))
#define WHEN_UNORDERED (BIT(nan) | BIT(equ) | BIT(neu) | BIT(ltu) | BIT(leu) | BIT(gtu) | BIT(geu))

long instructions_left;

static uint64_t operand(const Instruction *instruction, const Thread *thread, int position) {
    return read_operand(thread, &instruction->operands[position]);
}

static void assign(const Instruction *instruction, Thread *thread, int position, uint64_t value) {
    thread->registers[instruction->operands[position].index] = value;
}

static size_t size_of(Type type) {
    return type.paired ? 4 : (type.bits + 7) / 8;
}

static uint64_t read_memory(uint64_t address, Type type) {
    uint64_t value = 0;
    memcpy(&value, (void *)address, size_of(type));
    return extend(value, type);
}

static Failure load(const Instruction *instruction, Thread *thread) {
    Type type = instruction->type;
    uint64_t address = operand(instruction, thread, instruction->destination_count);
    if (address < LOWEST_ADDRESS) {
        return "null";
    }
    for (int i = 0; i < instruction->destination_count; i++) {
        assign(instruction, thread, i, read_memory(address + i * size_of(type), type));
    }
    return NULL;
}

static Failure store(const Instruction *instruction, const Thread *thread) {
    uint64_t address = operand(instruction, thread, 0);
    if (address < LOWEST_ADDRESS) {
        return "null";
    }
    char *to = (char *)address;
    for (int i = 1; i < instruction->operand_count; i++) {
        uint64_t value = operand(instruction, thread, i);
        to = mempcpy(to, &value, size_of(instruction->type));
    }
    return NULL;
}

/* The operation that an atomic or a comparison names in a modifier. Without one, it gives b. */
static uint64_t combine(const Instruction *instruction, uint64_t a, uint64_t b) {
    Type type = instruction->type;
    if (HAS(instruction, add)) {
        return is_float(type) ? add_floats(instruction, a, b) : a + b;
    }
    if (HAS(instruction, inc)) {
        return a >= b ? 0 : a + 1;
    }
    if (HAS(instruction, min)) {
        return is_less(a, b, type) ? a : b;
    }
    if (HAS(instruction, max)) {
        return is_less(a, b, type) ? b : a;
    }
    if (HAS(instruction, and)) {
        return a & b;
    }
    if (HAS(instruction, or)) {
        return a | b;
    }
    return HAS(instruction, xor) ? a ^ b : b;
}

/* Threads take turns, so this is atomic as it stands. `red` is `atom` without a result. */
static Failure update_memory(const Instruction *instruction, Thread *thread) {
    Type type = instruction->type;
    int first = instruction->opcode == OP_atom;
    uint64_t address = operand(instruction, thread, first);
    if (address < LOWEST_ADDRESS) {
        return "null";
    }
    uint64_t old = read_memory(address, type);
    uint64_t value =
        combine(instruction, old, extend(operand(instruction, thread, first + 1), type));
    if (HAS(instruction, cas)) {
        value = old == value ? operand(instruction, thread, first + 2) : old;
    }
    memcpy((void *)address, &value, size_of(type));
    if (instruction->opcode == OP_atom) {
        assign(instruction, thread, 0, old);
    }
    return NULL;
}

/* Either side may be a vector, whose parts are unpacked or packed. */
static void move(const Instruction *instruction, Thread *thread) {
    int destinations = instruction->destination_count;
    int sources = instruction->operand_count - destinations;
    int source_bits = instruction->type.bits / sources;
    int destination_bits = instruction->type.bits / destinations;
    uint64_t value = 0;
    for (int i = 0; i < sources; i++) {
        value |= low_bits(operand(instruction, thread, destinations + i), source_bits)
                 << i * source_bits;
    }
    for (int i = 0; i < destinations; i++) {
        assign(instruction, thread, i, low_bits(value >> i * destination_bits, destination_bits));
    }
}

static bool compare(const Instruction *instruction, uint64_t a, uint64_t b) {
    Type type = instruction->type;
    uint64_t holding;
    if (is_float(type)) {
        double x = decode_float(a, type), y = decode_float(b, type);
        holding = isunordered(x, y) ? WHEN_UNORDERED
                  : x == y          ? WHEN_EQUAL
                  : x < y           ? WHEN_LESS
                                    : WHEN_GREATER;
    } else {
        holding = a == b ? WHEN_EQUAL : is_less(a, b, type) ? WHEN_LESS : WHEN_GREATER;
    }
    return instruction->modifiers & holding;
}

/* A second destination gets the opposite, or for pairs the upper halves' comparison. */
static void set_predicates(const Instruction *instruction, Thread *thread) {
    int count = instruction->destination_count;
    uint64_t a = extend(operand(instruction, thread, count), instruction->type);
    uint64_t b = extend(operand(instruction, thread, count + 1), instruction->type);
    bool other = operand(instruction, thread, count + 2) & 1;
    bool first = compare(instruction, a, b);
    assign(instruction, thread, 0, combine(instruction, other, first));
    if (count > 1) {
        bool second = instruction->type.paired ? compare(instruction, a >> 16, b >> 16) : !first;
        assign(instruction, thread, 1, combine(instruction, other, second));
    }
}

static void copy_variable(const Thread *thread, const Operand *to, const Operand *from, int size) {
    memcpy((void *)read_operand(thread, to), (void *)read_operand(thread, from), size);
}

static void call(const Instruction *instruction, Thread *thread) {
    const Function *callee = instruction->callee;
    for (int i = instruction->destination_count; i < callee->parameter_count; i++) {
        const Symbol *parameter = callee->parameters[i];
        copy_variable(thread, &parameter->operand, &instruction->operands[i], parameter->size);
    }
    thread->registers[callee->return_register] = thread->next_instruction;
    thread->next_instruction = callee->start;
}

static void return_to_caller(const Program *program, const Instruction *instruction,
                             Thread *thread) {
    thread->next_instruction = operand(instruction, thread, 0);
    const Instruction *call = &program->code[thread->next_instruction - 1];
    if (call->destination_count) {
        const Symbol *result = call->callee->parameters[0];
        copy_variable(thread, &call->operands[0], &result->operand, result->size);
    }
}

static Failure compute(const Instruction *instruction, Thread *thread) {
    uint64_t result;
    bool known = is_float(instruction->type) ? compute_float(instruction, thread, &result)
                                             : compute_integer(instruction, thread, &result);
    if (!known) {
        log_call(LOG_RESOURCES, "UNSUPPORTED instruction %s", instruction->mnemonic);
        return "unknown-instruction";
    }
    assign(instruction, thread, 0, result);
    return NULL;
}

static Failure execute(const Program *program, const Instruction *instruction, Thread *thread) {
    uint64_t value;
    switch (instruction->opcode) {
    case OP_bra:
        thread->next_instruction = instruction->operands[0].index;
        break;
    case OP_call:
        call(instruction, thread);
        break;
    case OP_ret:
        return_to_caller(program, instruction, thread);
        break;
    case OP_exit:
        thread->state = DONE;
        break;
    case OP_trap:
        return "trap";
    case OP_bar:
    case OP_barrier:
        thread->state = HAS(instruction, warp) ? AT_WARP_EXCHANGE : AT_BARRIER;
        break;
    case OP_shfl:
    case OP_vote:
        thread->state = AT_WARP_EXCHANGE;
        break;
    case OP_membar:
    case OP_fence:
    case OP_griddepcontrol:
    case OP_prefetch:
        break;
    case OP_ld:
    case OP_ldu:
        return load(instruction, thread);
    case OP_st:
        return store(instruction, thread);
    case OP_atom:
    case OP_red:
        return update_memory(instruction, thread);
    case OP_mov:
        move(instruction, thread);
        break;
    case OP_setp:
        set_predicates(instruction, thread);
        break;
    case OP_selp:
        value = operand(instruction, thread, operand(instruction, thread, 3) & 1 ? 1 : 2);
        assign(instruction, thread, 0, extend(value, instruction->type));
        break;
    case OP_cvta: /* all state spaces have host addresses */
        assign(instruction, thread, 0, operand(instruction, thread, 1));
        break;
    case OP_cvt:
        value = convert(instruction, operand(instruction, thread, 1));
        if (instruction->type.paired) {
            value = value << 16 | convert(instruction, operand(instruction, thread, 2));
        }
        assign(instruction, thread, 0, value);
        break;
    default:
        return compute(instruction, thread);
    }
    return NULL;
}

Failure run_thread(const Program *program, Thread *thread) {
    Failure failure = NULL;
    while (!failure && thread->state == RUNNING) {
        const Instruction *instruction = &program->code[thread->next_instruction++];
        if (--instructions_left < 0) {
            return "too-long";
        }
        if (read_operand(thread, &instruction->guard) & 1) {
            failure = execute(program, instruction, thread);
        }
    }
    return failure;
}
