/* Line events on 3.11, which only a thread's trace function gets.
 *
 * Ours stands in front of a debugger's or coverage's, and keeps that tool's object, so
 * sys.gettrace() is unchanged. If the tool puts its function back, the next profile event restores
 * ours. */
#include "profile/hooks/hooks.h"

#if !HAVE_MONITORING
#include "compat/frames.h"

/* The key in the thread's dict, and the name, of a capsule with the other tool's function. */
static const char DISPLACED[] = "fastlsprof.displaced_trace_function";

/* The value that we store in f_trace_lines where the other tool has turned line events off. */
static const char FOR_US_ONLY = 2;

static void
record_line(PyFrameObject *frame, int what)
{
    State *state = what == PyTrace_LINE ? setprofile_state() : NULL;
    if (state != NULL) {
        DELIVER(to, state, HOOK_SETPROFILE,
                event_line(to, HOOK_SETPROFILE, frame_object_code(frame),
                           PyFrame_GetLineNumber(frame), PyFrame_GetLasti(frame)));
    }
}

static int
trace_alone(PyObject *object, PyFrameObject *frame, int what, PyObject *arg)
{
    record_line(frame, what);
    if (what == PyTrace_CALL && setprofile_state() == NULL) { /* our hook was replaced */
        settrace_follow(NULL);
    }
    return 0;
}

static Py_tracefunc
displaced_function(void)
{
    PyObject *dict = PyThreadState_GetDict();
    PyObject *capsule = dict ? PyDict_GetItemString(dict, DISPLACED) : NULL;
    return capsule ? (Py_tracefunc)PyCapsule_GetPointer(capsule, DISPLACED) : NULL;
}

static int
trace_and_pass_on(PyObject *object, PyFrameObject *frame, int what, PyObject *arg)
{
    bool unwanted = what == PyTrace_LINE && *line_events_switch(frame) == FOR_US_ONLY;
    Py_tracefunc other = unwanted ? NULL : displaced_function();
    if (other != NULL && other(object, frame, what, arg) < 0) {
        return -1;
    }
    if (setprofile_state() != NULL) {
        (void)settrace_follow(frame); /* a debugger that continues takes ours off too */
    }
    record_line(frame, what);
    return 0;
}

bool
settrace_follow(PyFrameObject *frame)
{
    bool wanted = frame != NULL;
    if (wanted && *line_events_switch(frame) == 0) {
        *line_events_switch(frame) = FOR_US_ONLY;
    }
    Py_tracefunc current = current_trace_function();
    if (wanted == (current == trace_alone || current == trace_and_pass_on)) {
        return true;
    }
    if (!wanted) {
        replace_trace_function(current == trace_alone ? NULL : displaced_function());
        return true;
    }
    if (current != NULL) {
        PyObject *dict = PyThreadState_GetDict();
        PyObject *capsule = dict ? PyCapsule_New((void *)current, DISPLACED, NULL) : NULL;
        int status = capsule ? PyDict_SetItemString(dict, DISPLACED, capsule) : -1;
        Py_XDECREF(capsule);
        if (status < 0) {
            PyErr_Clear();
            return false;
        }
    }
    replace_trace_function(current ? trace_and_pass_on : trace_alone);
    return true;
}
#endif
