#include "base/callbacks.h"

/* Callbacks are kept in the interpreter's dict, because a scope in C code has no module at hand. */

static PyObject *
callback_set(PyObject *Py_UNUSED(module), PyObject *function)
{
    PyObject *dict = PyInterpreterState_GetDict(PyInterpreterState_Get());
    PyObject *name = dict ? PyObject_GetAttrString(function, "__name__") : PyErr_NoMemory();
    PyObject *key = name ? PyUnicode_FromFormat("fastlsprof.%S", name) : NULL;
    int status = key ? PyDict_SetItem(dict, key, function) : -1;
    Py_XDECREF(key);
    Py_XDECREF(name);
    return status < 0 ? NULL : Py_NewRef(function);
}

PyObject *
callback_get(const char *name)
{
    PyObject *dict = PyInterpreterState_GetDict(PyInterpreterState_Get());
    PyObject *key = dict ? PyUnicode_FromFormat("fastlsprof.%s", name) : PyErr_NoMemory();
    PyObject *function = key ? dict_item(dict, key) : NULL;
    Py_XDECREF(key);
    if (function == NULL && !PyErr_Occurred()) {
        PyErr_SetString(PyExc_ImportError, "the fastlsprof package is not loaded");
    }
    return function;
}

PyObject *
callback_call(const char *name, const char *format, ...)
{
    PyThreadState *tstate = PyThreadState_Get();
    PyThreadState_EnterTracing(tstate);
    va_list values;
    va_start(values, format);
    PyObject *arguments = Py_VaBuildValue(format, values);
    va_end(values);
    PyObject *callback = arguments ? callback_get(name) : NULL;
    PyObject *result = callback ? PyObject_CallObject(callback, arguments) : NULL;
    Py_XDECREF(callback);
    Py_XDECREF(arguments);
    PyThreadState_LeaveTracing(tstate);
    return result;
}

/* call_unseen(function, *arguments): a call that is hidden from every profiler and tracer. */
static PyObject *
call_unseen(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    if (count < 1) {
        PyErr_SetString(PyExc_TypeError, "call_unseen() needs a function");
        return NULL;
    }
    PyThreadState_EnterTracing(PyThreadState_Get());
    PyObject *result = PyObject_Vectorcall(args[0], args + 1, (size_t)count - 1, NULL);
    PyThreadState_LeaveTracing(PyThreadState_Get());
    return result;
}

/* Takes over `result`, and returns it or its exception, unless `after` raises. */
static PyObject *
follow_up(PyObject *after, PyObject *result)
{
    SavedError pending = error_save();
    PyObject *outcome = call_unseen(NULL, &after, 1);
    SavedError failure = error_save();
    error_restore(pending);
    if (outcome == NULL) {
        Py_CLEAR(result);
        error_restore(failure);
    }
    Py_XDECREF(outcome);
    return result;
}

static PyObject *
stand_in(PyObject *holder, PyObject *args, PyObject *keywords)
{
    PyObject *builtin = PyObject_GetAttrString(holder, "builtin");
    PyObject *before = builtin ? PyObject_GetAttrString(holder, "before") : NULL;
    PyObject *after = NULL;
    if (before != NULL) {
        PyThreadState_EnterTracing(PyThreadState_Get());
        after = PyObject_Call(before, args, keywords);
        PyThreadState_LeaveTracing(PyThreadState_Get());
    }
    PyObject *result = after ? PyObject_Call(builtin, args, keywords) : NULL;
    if (after != NULL && after != Py_None) {
        result = follow_up(after, result);
    }
    Py_XDECREF(after);
    Py_XDECREF(before);
    Py_XDECREF(builtin);
    return result;
}

/* A builtin is shown and pickled as a plain function only if it is bound to a module. */
static PyModuleDef holder_module = {
    PyModuleDef_HEAD_INIT,
    .m_name = "fastlsprof.intercepted",
    .m_size = sizeof(PyMethodDef),
};

/* intercept(builtin, before): a builtin of the same name that first calls `before`, unseen, with
 * its arguments. What that returns, unless None, is called unseen once `builtin` is over.
 *
 * It stands in for builtins such as os._exit. One written in Python would show in the profile and
 * in tracebacks, bind like a method, and take the blame for warnings. */
static PyObject *
intercept(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyCFunctionObject *builtin;
    PyObject *before;
    if (!PyArg_ParseTuple(args, "O!O", &PyCFunction_Type, &builtin, &before)) {
        return NULL;
    }
    PyObject *holder = PyModule_Create(&holder_module), *function = NULL;
    if (holder != NULL && PyModule_AddObjectRef(holder, "builtin", (PyObject *)builtin) == 0 &&
        PyModule_AddObjectRef(holder, "before", before) == 0) {
        PyMethodDef *definition = PyModule_GetState(holder);
        *definition = *builtin->m_ml;
        definition->ml_meth = (PyCFunction)(void (*)(void))stand_in;
        definition->ml_flags = METH_VARARGS | METH_KEYWORDS;
        function = PyCFunction_NewEx(definition, holder, builtin->m_module);
    }
    Py_XDECREF(holder);
    return function;
}

PyMethodDef callback_functions[] = {
    {"set_callback", callback_set, METH_O, NULL},
    {"call_unseen", (PyCFunction)(void (*)(void))call_unseen, METH_FASTCALL, NULL},
    {"intercept", intercept, METH_VARARGS, NULL},
    {0},
};
