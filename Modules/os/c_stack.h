/* How much of a thread's C stack the frame hook may use. */
#pragma once

#include "compat/compat.h"

typedef struct {
    uintptr_t low, size;
} StackAllowance;

/* The calling thread's allowance. It is empty if the stack is small, or its bounds are unknown. */
StackAllowance c_stack_allowance(void);

/* False also on a stack that is not the thread's own, such as a fibre's. */
static inline Py_ALWAYS_INLINE bool
c_stack_is_within(StackAllowance allowance, uintptr_t grace)
{
#ifdef __GNUC__
    return (uintptr_t)__builtin_frame_address(0) - (allowance.low - grace) < allowance.size + grace;
#else
    return false;
#endif
}
