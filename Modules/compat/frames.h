/* The part of compat.h that looks inside 3.11's frames, mostly for the frame-evaluation hook. */
#pragma once

#include "compat/compat.h"

#if HAVE_FRAME_HOOK
#define Py_BUILD_CORE
#include <internal/pycore_frame.h>
#undef Py_BUILD_CORE

typedef _PyInterpreterFrame Frame;
typedef _PyFrameEvalFunction Evaluator;
#define evaluate_by_default _PyEval_EvalFrameDefault

/* Where the interpreter keeps its evaluator: NULL, while that is the default. */
Evaluator *evaluator_slot(PyInterpreterState *interpreter);

/* Earlier releases may run a warm __getitem__ without asking the evaluator. */
static inline bool
evaluator_sees_every_call(void)
{
    return Py_Version >= 0x030B0400;
}

static inline PyObject *
frame_code(const Frame *frame)
{
    return (PyObject *)frame->f_code;
}

static inline bool
frame_only_makes_generator(const Frame *frame)
{
    return frame->f_code->co_flags & (CO_GENERATOR | CO_COROUTINE | CO_ASYNC_GENERATOR) &&
           frame->owner != FRAME_OWNED_BY_GENERATOR;
}

/* Whether the next frame will get a RecursionError instead of starting. */
static inline bool
next_frame_is_refused(const PyThreadState *tstate)
{
    return unlikely(tstate->recursion_remaining <= 0) && !tstate->recursion_headroom &&
           tstate->recursion_limit - tstate->recursion_remaining >= Py_GetRecursionLimit();
}

/* The thread's newest frame that is still making its cells, and has its call event to come. */
static inline const void *
frame_in_prologue(const PyThreadState *tstate)
{
    Frame *frame = tstate->cframe->current_frame;
    while (frame && (!_PyFrame_IsIncomplete(frame) || frame_only_makes_generator(frame))) {
        frame = frame->previous;
    }
    return frame;
}

static inline const void *
current_frame(void)
{
    return PyThreadState_Get()->cframe->current_frame;
}

static inline bool
has_trace_function(const PyThreadState *tstate)
{
    return tstate->c_tracefunc != NULL;
}

static inline bool
has_profile_function(const PyThreadState *tstate)
{
    return tstate->c_profilefunc != NULL || tstate->c_profileobj != NULL;
}
#endif

/* A borrowed reference: the frame holds it. */
static inline PyObject *
frame_object_code(PyFrameObject *frame)
{
#if HAVE_FRAME_HOOK
    return frame_code(frame->f_frame);
#else
    PyObject *code = (PyObject *)PyFrame_GetCode(frame);
    Py_DECREF(code);
    return code;
#endif
}
