#include "os/c_stack.h"

#if defined(__linux__) && !defined(__hppa__) /* where stacks grow upwards */
#include <pthread.h>

/* Most of the stack is left for the program's C code, which cannot know that we took any. */
enum {
    SMALLEST_STACK = 256 * 1024,
    LARGEST_ALLOWANCE = 1024 * 1024,
    SHARES = 8
};

static StackAllowance
measure(void)
{
    pthread_attr_t attributes;
    if (pthread_getattr_np(pthread_self(), &attributes) != 0) {
        return (StackAllowance){0};
    }
    void *low;
    size_t size;
    bool known = pthread_attr_getstack(&attributes, &low, &size) == 0;
    pthread_attr_destroy(&attributes);
    if (!known || size < SMALLEST_STACK) {
        return (StackAllowance){0};
    }
    size_t allowed = Py_MIN(size / SHARES, (size_t)LARGEST_ALLOWANCE);
    return (StackAllowance){(uintptr_t)low + size - allowed, allowed};
}
#else
#define measure() ((StackAllowance){0})
#endif

StackAllowance
c_stack_allowance(void)
{
    static _Thread_local StackAllowance allowance;
    if (allowance.size == 0) {
        allowance = measure();
    }
    return allowance;
}
