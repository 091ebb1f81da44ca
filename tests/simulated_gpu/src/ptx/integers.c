/* Integer arithmetic and operations on bits. */
#include "ptx/execution.h"

/* Adds or subtracts in `bits` bits, with the carry that the instruction reads or writes. */
static uint64_t add_with_carry(const Instruction *instruction, Thread *thread, uint64_t a,
                               uint64_t b, int bits) {
    Opcode opcode = instruction->opcode;
    __int128 left = low_bits(a, bits), right = low_bits(b, bits);
    if (opcode == OP_addc || opcode == OP_subc || opcode == OP_madc) {
        right += thread->registers[REG_CARRY];
    }
    __int128 exact = opcode == OP_sub || opcode == OP_subc ? left - right : left + right;
    if (HAS(instruction, cc)) {
        thread->registers[REG_CARRY] = exact >> bits & 1;
    }
    return exact;
}

static uint64_t multiply(const Instruction *instruction, uint64_t a, uint64_t b) {
    if (!HAS(instruction, hi)) {
        return a * b;
    }
    int bits = instruction->type.bits;
    if (instruction->type.kind == SIGNED) {
        return (__int128)(int64_t)a * (int64_t)b >> bits;
    }
    return (unsigned __int128)a * b >> bits;
}

/* The host would trap on a divisor of 0, or of -1 with the smallest dividend. */
static uint64_t quotient(uint64_t a, uint64_t b, bool is_signed) {
    if (b == 0) {
        return UINT64_MAX;
    }
    if (!is_signed) {
        return a / b;
    }
    return (int64_t)b == -1 ? -a : (uint64_t)((int64_t)a / (int64_t)b);
}

static uint64_t shift_right(uint64_t value, uint32_t count, bool is_signed) {
    if (is_signed) {
        return (int64_t)value >> (count < 64 ? count : 63);
    }
    return count < 64 ? value >> count : 0;
}

static uint64_t shift_left(uint64_t value, uint32_t count) {
    return count < 64 ? value << count : 0;
}

static uint64_t funnel_shift(const Instruction *instruction, uint64_t both, uint32_t count) {
    if (!HAS(instruction, clamp)) {
        count %= 32;
    } else if (count > 32) {
        count = 32;
    }
    return HAS(instruction, l) ? both << count >> 32 : both >> count;
}

static uint64_t extract_field(uint64_t value, uint8_t start, uint8_t length, Type type) {
    Type field = {.kind = type.kind, .bits = length};
    return length ? extend(shift_right(value, start, type.kind == SIGNED), field) : 0;
}

static uint64_t insert_field(uint64_t field, uint64_t into, uint8_t start, uint8_t length) {
    uint64_t mask = shift_left(low_bits(UINT64_MAX, length), start);
    return (into & ~mask) | (shift_left(field, start) & mask);
}

/* Each nibble of the selector picks one of eight bytes, or with its top bit that byte's sign. */
static uint64_t permute_bytes(uint64_t bytes, uint64_t selector) {
    uint64_t result = 0;
    for (int i = 0; i < 4; i++, selector >>= 4) {
        uint8_t byte = bytes >> 8 * (selector & 7);
        if (selector & 8) {
            byte = byte & 0x80 ? 0xFF : 0;
        }
        result |= (uint64_t)byte << 8 * i;
    }
    return result;
}

static uint64_t reverse_bits(uint64_t value, int bits) {
    uint64_t result = 0;
    for (int i = 0; i < bits; i++) {
        result = result << 1 | (value >> i & 1);
    }
    return result;
}

bool compute_integer(const Instruction *instruction, Thread *thread, uint64_t *result) {
    const Operand *operands = instruction->operands;
    Type type = instruction->type;
    bool is_signed = type.kind == SIGNED;
    int bits = HAS(instruction, wide) ? 2 * type.bits : type.bits;
    uint64_t a = extend(read_operand(thread, &operands[1]), type);
    uint64_t raw_b = read_operand(thread, &operands[2]), b = extend(raw_b, type);
    uint64_t c = read_operand(thread, &operands[3]), value;
    switch (instruction->opcode) {
    case OP_add:
    case OP_addc:
    case OP_sub:
    case OP_subc:
        value = add_with_carry(instruction, thread, a, b, bits);
        break;
    case OP_mul:
        value = multiply(instruction, a, b);
        break;
    case OP_mad:
    case OP_madc:
        value = add_with_carry(instruction, thread, multiply(instruction, a, b), c, bits);
        break;
    case OP_div:
        value = quotient(a, b, is_signed);
        break;
    case OP_rem:
        value = a - b * quotient(a, b, is_signed);
        break;
    case OP_abs:
        value = (int64_t)a < 0 ? -a : a;
        break;
    case OP_neg:
        value = -a;
        break;
    case OP_min:
        value = is_less(a, b, type) ? a : b;
        break;
    case OP_max:
        value = is_less(a, b, type) ? b : a;
        break;
    case OP_and:
        value = a & b;
        break;
    case OP_or:
        value = a | b;
        break;
    case OP_xor:
        value = a ^ b;
        break;
    case OP_not:
        value = ~a;
        break;
    case OP_shl:
        value = shift_left(a, raw_b);
        break;
    case OP_shr:
        value = shift_right(a, raw_b, is_signed);
        break;
    case OP_shf:
        value = funnel_shift(instruction, b << 32 | a, c);
        break;
    case OP_bfe:
        value = extract_field(a, b, c, type);
        break;
    case OP_bfi:
        value = insert_field(a, b, c, read_operand(thread, &operands[4]));
        break;
    case OP_prmt:
        value = permute_bytes(b << 32 | a, c);
        break;
    case OP_popc:
        value = __builtin_popcountll(a);
        break;
    case OP_clz:
        value = a ? __builtin_clzll(a) - (64 - bits) : bits;
        break;
    case OP_brev:
        value = reverse_bits(a, bits);
        break;
    default:
        return false;
    }
    *result = low_bits(value, bits);
    return true;
}
