/* Tells ThreadSanitizer of the order that stopping the world imposes, which it cannot see in an
 * interpreter that was built without it. A stop comes after every function boundary that other
 * threads have passed, and before every one that they pass later. That holds only for threads that
 * are attached to the interpreter, which the sampler's never is. */
#include <Python.h>
#include <sanitizer/tsan_interface.h>

#define UNTRACED __attribute__((no_instrument_function))

static char before_stop, after_start;

UNTRACED void
__cyg_profile_func_enter(void *function, void *caller)
{
    if (PyThreadState_GetUnchecked() != NULL) {
        __tsan_acquire(&after_start);
        __tsan_release(&before_stop);
    }
}

UNTRACED void
__cyg_profile_func_exit(void *function, void *caller)
{
    __cyg_profile_func_enter(function, caller);
}

void __real__PyEval_StopTheWorld(void *interpreter);
void __real__PyEval_StartTheWorld(void *interpreter);

UNTRACED void
__wrap__PyEval_StopTheWorld(void *interpreter)
{
    __tsan_release(&before_stop);
    __real__PyEval_StopTheWorld(interpreter);
    __tsan_acquire(&before_stop);
}

UNTRACED void
__wrap__PyEval_StartTheWorld(void *interpreter)
{
    __tsan_release(&before_stop);
    __tsan_release(&after_start);
    __real__PyEval_StartTheWorld(interpreter);
}
