#include "base/callbacks.h"

/* Callbacks are kept in the interpreter's dict, because a scope in C code has no module at hand. */

PyObject *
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
