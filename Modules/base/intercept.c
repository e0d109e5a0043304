/* Stand-ins for builtins such as os._exit. One written in Python would show in the profile and in
 * tracebacks, bind like a method, and take the blame for warnings. */
#include "base/intercept.h"

PyObject *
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

PyObject *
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
