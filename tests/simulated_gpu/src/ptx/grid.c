/* Runs a launch block by block. A block's threads take turns, each until it has to wait. */
#include <limits.h>
#include <stdlib.h>

#include "hardware.h"
#include "ptx/execution.h"

enum { FRAME_ALIGNMENT = 64 };

static size_t aligned(size_t size) {
    return (size + FRAME_ALIGNMENT - 1) / FRAME_ALIGNMENT * FRAME_ALIGNMENT;
}

/* Room for threads' registers and local memory, kept from one launch to the next. */
static char *frame_memory(size_t size) {
    static char *memory;
    static size_t capacity;
    if (size > capacity) {
        free(memory);
        memory = aligned_alloc(FRAME_ALIGNMENT, size);
        capacity = size;
    }
    return memory;
}

static void set_extent(uint64_t *registers, Extent extent) {
    registers[0] = extent.x;
    registers[1] = extent.y;
    registers[2] = extent.z;
}

static Extent position_in(Extent extent, uint64_t index) {
    return (Extent){index % extent.x, index / extent.x % extent.y, index / extent.x / extent.y};
}

static void set_special_registers(uint64_t *registers, const Launch *launch, uint64_t block,
                                  int thread) {
    set_extent(registers + REG_THREAD_INDEX, position_in(launch->block, thread));
    set_extent(registers + REG_BLOCK_INDEX, position_in(launch->grid, block));
    set_extent(registers + REG_GRID_SIZE, launch->grid);
    set_extent(registers + REG_BLOCK_SIZE, launch->block);
    registers[REG_LANE] = thread % WARP_SIZE;
    registers[REG_WARP] = thread / WARP_SIZE;
}

static void shuffle(const Instruction *instruction, Thread *thread, int lane,
                    const uint32_t offered[WARP_SIZE]) {
    const Operand *sources = instruction->operands + instruction->destination_count;
    int selector = read_operand(thread, &sources[1]) % WARP_SIZE;
    uint32_t control = read_operand(thread, &sources[2]);
    int segment_mask = (control >> 8) % WARP_SIZE, segment = lane & segment_mask;
    int bound = segment | (control % WARP_SIZE & ~segment_mask);
    int from = HAS(instruction, up)     ? lane - selector
               : HAS(instruction, down) ? lane + selector
               : HAS(instruction, bfly) ? lane ^ selector
                                        : segment | (selector & ~segment_mask);
    bool in_range = HAS(instruction, up) ? from >= bound : from <= bound;
    thread->registers[instruction->operands[0].index] = offered[in_range ? from : lane];
    if (instruction->destination_count > 1) {
        thread->registers[instruction->operands[1].index] = in_range;
    }
}

static uint32_t tally(const Instruction *instruction, uint32_t votes, uint32_t voters) {
    if (HAS(instruction, ballot)) {
        return votes;
    }
    return HAS(instruction, all) ? votes == voters : votes != 0;
}

/* Carries out the earliest shuffle or vote at which lanes wait. Returns false if none does. */
static bool exchange(const Program *program, Thread *warp, int lanes) {
    int earliest = INT_MAX;
    for (int lane = 0; lane < lanes; lane++) {
        if (warp[lane].state == AT_WARP_EXCHANGE && warp[lane].next_instruction < earliest) {
            earliest = warp[lane].next_instruction;
        }
    }
    if (earliest == INT_MAX) {
        return false;
    }
    const Instruction *instruction = &program->code[earliest - 1];
    const Operand *source = &instruction->operands[instruction->destination_count];
    uint32_t offered[WARP_SIZE] = {0}, present = 0, votes = 0;
    for (int lane = 0; lane < lanes; lane++) {
        if (warp[lane].state == AT_WARP_EXCHANGE && warp[lane].next_instruction == earliest) {
            offered[lane] = read_operand(&warp[lane], source);
            present |= 1u << lane;
            votes |= (offered[lane] & 1) << lane;
        }
    }
    for (int lane = 0; lane < lanes; lane++) {
        if (!(present >> lane & 1)) {
            continue;
        }
        warp[lane].state = RUNNING;
        if (instruction->opcode == OP_shfl) {
            shuffle(instruction, &warp[lane], lane, offered);
        } else if (instruction->opcode == OP_vote) {
            warp[lane].registers[instruction->operands[0].index] =
                tally(instruction, votes, present);
        }
    }
    return true;
}

/* Runs until every lane is done or at the block's barrier. */
static Failure run_warp(const Program *program, Thread *warp, int lanes) {
    do {
        for (int lane = 0; lane < lanes; lane++) {
            Failure failure = run_thread(program, &warp[lane]);
            if (failure) {
                return failure;
            }
        }
    } while (exchange(program, warp, lanes));
    return NULL;
}

static Failure run_together(const Program *program, Thread *threads, int count) {
    for (bool waiting = true; waiting;) {
        for (int first = 0; first < count; first += WARP_SIZE) {
            int lanes = count - first < WARP_SIZE ? count - first : WARP_SIZE;
            Failure failure = run_warp(program, threads + first, lanes);
            if (failure) {
                return failure;
            }
        }
        waiting = false;
        for (int i = 0; i < count; i++) {
            if (threads[i].state == AT_BARRIER) {
                threads[i].state = RUNNING;
                waiting = true;
            }
        }
    }
    return NULL;
}

Failure run_grid(const Program *program, const Launch *launch) {
    static Thread threads[MAX_THREADS_PER_BLOCK];
    int count = volume(launch->block);
    size_t registers_size = aligned(program->register_count * sizeof(uint64_t));
    size_t frame_size = registers_size + aligned(program->local_size);
    /* Threads that never wait run to their end one after the other, all in one frame. */
    bool together = program->synchronises;
    char *frames = frame_memory(frame_size * (together ? count : 1));
    Failure failure = NULL;
    for (uint64_t block = 0; !failure && block < volume(launch->grid); block++) {
        for (int i = 0; !failure && i < count; i++) {
            char *frame = frames + (together ? i * frame_size : 0);
            threads[i] =
                (Thread){.registers = (uint64_t *)frame, .local_memory = frame + registers_size};
            set_special_registers(threads[i].registers, launch, block, i);
            if (!together) {
                failure = run_thread(program, &threads[i]);
            }
        }
        if (together) {
            failure = run_together(program, threads, count);
        }
    }
    return failure;
}
