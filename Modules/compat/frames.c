/* The parts of frames.h that need the interpreter's internal state. */
#define Py_BUILD_CORE_MODULE
#include "compat/compat.h"

#include <internal/pycore_frame.h>
#if PY_VERSION_HEX >= 0x030E0000
#include <internal/pycore_interpframe_structs.h>
#endif

#if HAVE_FRAME_HOOK
#include <internal/pycore_interp.h>

_PyFrameEvalFunction *
evaluator_slot(PyInterpreterState *interpreter)
{
    return &interpreter->eval_frame;
}
#endif

#if PY_VERSION_HEX >= 0x030E0000
/* The low bits of a reference are a tag. NOLINTNEXTLINE(performance-no-int-to-ptr) */
#define object_in(reference) ((PyObject *)((reference).bits & ~(uintptr_t)3))
#else
#define object_in(reference) (reference)
#endif

PyObject *
frame_function(PyFrameObject *frame)
{
#if PY_VERSION_HEX >= 0x030C0000
    PyObject *function = object_in(frame->f_frame->f_funcobj);
#else
    PyObject *function = (PyObject *)frame->f_frame->f_func;
#endif
    return function != NULL && PyFunction_Check(function) ? function : NULL;
}

PyObject *
frame_first_argument(PyFrameObject *frame)
{
    PyCodeObject *code = PyFrame_GetCode(frame);
    PyObject *first = code->co_argcount > 0 ? object_in(frame->f_frame->localsplus[0]) : NULL;
    Py_DECREF(code);
    return first != NULL && PyCell_Check(first) ? PyCell_Get(first) : Py_XNewRef(first);
}
