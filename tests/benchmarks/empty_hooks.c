/* Callbacks that do nothing, in the cheapest form that each hook accepts. */

#include <Python.h>
#include <stddef.h>
#include <structmember.h>

typedef struct {
    PyObject ob_base;
    vectorcallfunc vectorcall;
} Callback;

static PyObject *
ignore_monitoring_event(PyObject *self, PyObject *const *args, size_t nargsf, PyObject *kwnames)
{
    Py_RETURN_NONE;
}

static int
ignore_profile_event(PyObject *self, PyFrameObject *frame, int what, PyObject *arg)
{
    return 0;
}

static PyMemberDef callback_members[] = {
    {"__vectorcalloffset__", T_PYSSIZET, offsetof(Callback, vectorcall), READONLY, NULL},
    {NULL, 0, 0, 0, NULL},
};

static PyType_Slot callback_slots[] = {
    {Py_tp_call, PyVectorcall_Call},
    {Py_tp_members, callback_members},
    {0, NULL},
};

static PyType_Spec callback_spec = {
    .name = "empty_hooks.Callback",
    .basicsize = sizeof(Callback),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .slots = callback_slots,
};

static PyObject *
new_callback(PyObject *module, PyObject *unused)
{
    PyObject *type = PyType_FromSpec(&callback_spec);
    if (type == NULL) {
        return NULL;
    }
    Callback *callback = PyObject_New(Callback, (PyTypeObject *)type);
    Py_DECREF(type);
    if (callback != NULL) {
        callback->vectorcall = ignore_monitoring_event;
    }
    return (PyObject *)callback;
}

static PyObject *
setprofile(PyObject *module, PyObject *unused)
{
    PyEval_SetProfile(ignore_profile_event, module);
    Py_RETURN_NONE;
}

#if PY_VERSION_HEX < 0x030C0000
static PyObject *
just_evaluate(PyThreadState *tstate, struct _PyInterpreterFrame *frame, int throwing)
{
    return _PyEval_EvalFrameDefault(tstate, frame, throwing);
}

static PyObject *
set_evaluator(PyObject *module, PyObject *on)
{
    _PyInterpreterState_SetEvalFrameFunc(PyInterpreterState_Get(),
                                         on == Py_True ? just_evaluate : _PyEval_EvalFrameDefault);
    Py_RETURN_NONE;
}
#endif

static PyMethodDef methods[] = {
#if PY_VERSION_HEX < 0x030C0000
    {"set_evaluator", set_evaluator, METH_O, "Install or remove an empty frame evaluator."},
#endif
    {"new_callback", new_callback, METH_NOARGS, "Return an empty sys.monitoring callback."},
    {"setprofile", setprofile, METH_NOARGS, "Give this thread an empty profile function."},
    {NULL, NULL, 0, NULL},
};

static PyModuleDef_Slot slots[] = {
#ifdef Py_GIL_DISABLED
    {Py_mod_gil, Py_MOD_GIL_NOT_USED},
#endif
    {0, NULL},
};

static PyModuleDef definition = {
    .m_base = PyModuleDef_HEAD_INIT,
    .m_name = "empty_hooks",
    .m_methods = methods,
    .m_slots = slots,
};

PyMODINIT_FUNC
PyInit_empty_hooks(void)
{
    return PyModuleDef_Init(&definition);
}
