/* The part of compat.h that is about where an instruction can lead. */
#pragma once

#include "compat/compat.h"

#include <opcode.h>

/* 1 for a jump forward, -1 for a jump backward, or else 0. A jump's argument counts code units from
 * the next instruction. */
static inline int
jump_direction(int opcode)
{
    switch (opcode) {
        case FOR_ITER:
        case SEND:
        case JUMP_FORWARD:
#if PY_VERSION_HEX >= 0x030C0000
        case POP_JUMP_IF_FALSE:
        case POP_JUMP_IF_TRUE:
        case POP_JUMP_IF_NONE:
        case POP_JUMP_IF_NOT_NONE:
            return 1;
#else
        case JUMP_IF_FALSE_OR_POP:
        case JUMP_IF_TRUE_OR_POP:
        case POP_JUMP_FORWARD_IF_FALSE:
        case POP_JUMP_FORWARD_IF_TRUE:
        case POP_JUMP_FORWARD_IF_NONE:
        case POP_JUMP_FORWARD_IF_NOT_NONE:
            return 1;
        case POP_JUMP_BACKWARD_IF_FALSE:
        case POP_JUMP_BACKWARD_IF_TRUE:
        case POP_JUMP_BACKWARD_IF_NONE:
        case POP_JUMP_BACKWARD_IF_NOT_NONE:
#endif
        case JUMP_BACKWARD:
        case JUMP_BACKWARD_NO_INTERRUPT:
            return -1;
        default:
            return 0;
    }
}

/* Whether the next instruction can run straight after this one. */
static inline bool
falls_through(int opcode)
{
    switch (opcode) {
        case JUMP_FORWARD:
        case JUMP_BACKWARD:
        case JUMP_BACKWARD_NO_INTERRUPT:
        case RAISE_VARARGS:
        case RERAISE:
        case RETURN_VALUE:
#ifdef RETURN_CONST
        case RETURN_CONST:
#endif
            return false;
        default:
            return true;
    }
}

/* Reads a number of a code's exception table: six bits to a byte, and a seventh if more follow. */
static inline size_t
exception_table_number(const unsigned char **next, const unsigned char *end)
{
    size_t number = 0;
    for (bool more = true; more && *next < end; ++*next) {
        number = number << 6 | (**next & 63);
        more = **next & 64;
    }
    return number;
}
