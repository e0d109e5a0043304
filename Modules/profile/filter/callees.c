#include "profile/filter/callees.h"

#include "compat/frames.h"
#include "profile/filter/filter.h"

/* A new reference to an object's `__wrapped__`, without its binding, or NULL. */
static PyObject *
wrapped_by(const State *state, PyObject *wrapper)
{
    bool has_none = PyFunction_Check(wrapper) ? ((PyFunctionObject *)wrapper)->func_dict == NULL
                                              : PyType_Check(wrapper);
    PyObject *inner = has_none ? NULL : stored_attribute(wrapper, state->wrapped_key);
    if (inner != NULL && PyMethod_Check(inner)) {
        Py_SETREF(inner, Py_NewRef(PyMethod_GET_FUNCTION(inner)));
    }
    return inner;
}

/* The name of what is innermost in a wrapper. NULL if it is no wrapper, and None if it leads to
 * included code. */
static PyObject *
name_of_wrapped(Profiler *profiler, PyObject *wrapper)
{
    PyObject *inner = wrapped_by(profiler->state, wrapper), *name = NULL;
    for (int depth = 1; inner != NULL; depth++) {
        PyObject *next = depth < MAX_WRAPPERS ? wrapped_by(profiler->state, inner) : NULL;
        if (next == NULL || PyFunction_Check(inner)) {
            Py_XSETREF(name, filter_ask(profiler, LABEL, inner));
        }
        if (name == Py_None || PyErr_Occurred()) {
            Py_CLEAR(next);
        }
        Py_SETREF(inner, next);
    }
    return name;
}

PyObject *
callee_name_of_frame(Profiler *profiler, PyFrameObject *frame)
{
    PyObject *code = frame_object_code(frame), *function = frame_function(frame), *name = NULL;
    if (function == NULL) {
        return Py_NewRef(code);
    }
    PyObject *own_name = ((PyCodeObject *)code)->co_name;
    if (PyUnicode_CompareWithASCIIString(own_name, "__call__") == 0) { /* a class as a decorator */
        PyObject *self = frame_first_argument(frame);
        name = self ? name_of_wrapped(profiler, self) : NULL;
        Py_XDECREF(self);
    }
    if (name == NULL && !PyErr_Occurred()) {
        name = name_of_wrapped(profiler, function);
    }
    if (name == NULL && ((PyFunctionObject *)function)->func_name != own_name) {
        name = filter_ask(profiler, LABEL, function); /* a factory has given it a name */
    }
    if (name == NULL || name == Py_None) {
        Py_XSETREF(name, Py_NewRef(code));
    }
    return name;
}

PyObject *
callee_name_of_object(Profiler *profiler, PyObject *callable)
{
    PyObject *name = name_of_wrapped(profiler, callable);
    if (name == NULL || name == Py_None) {
        Py_XSETREF(name, filter_ask(profiler, LABEL, callable));
    }
    if (name != NULL && !PyCode_Check(name) && !profiler->options.builtins) {
        Py_CLEAR(name);
    }
    return name;
}
