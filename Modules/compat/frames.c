/* The one part of frames.h that needs the interpreter's internal state. */
#define Py_BUILD_CORE_MODULE
#include "compat/compat.h"

#if HAVE_FRAME_HOOK
#include <internal/pycore_interp.h>

_PyFrameEvalFunction *
evaluator_slot(PyInterpreterState *interpreter)
{
    return &interpreter->eval_frame;
}
#endif
