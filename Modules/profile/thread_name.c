#include "profile/thread_name.h"

/* Not threading.current_thread(), which would import the module and register foreign threads. */

int
thread_name_init(State *state)
{
    state->sys_modules = Py_NewRef(PyImport_GetModuleDict());
    state->thread_name_path = Py_BuildValue("(sss)", "threading", "_active", "_name");
    return state->thread_name_path ? 0 : -1;
}

/* Gives up `dict` and returns a new reference to its item, or NULL. */
static PyObject *
step(PyObject *dict, PyObject *key)
{
    PyObject *item = dict && key && PyDict_Check(dict) ? dict_item(dict, key) : NULL;
    Py_XDECREF(dict);
    return item;
}

static PyObject *
attributes(PyObject *object)
{
    PyObject *dict = object ? PyObject_GenericGetDict(object, NULL) : NULL;
    Py_XDECREF(object);
    return dict;
}

PyObject *
thread_name(const State *state)
{
    PyObject *path = state->thread_name_path;
    PyObject *module = step(Py_XNewRef(state->sys_modules), PyTuple_GET_ITEM(path, 0));
    PyObject *active = step(attributes(module), PyTuple_GET_ITEM(path, 1));
    PyObject *ident = active ? PyLong_FromUnsignedLong(PyThread_get_thread_ident()) : NULL;
    PyObject *name = step(attributes(step(active, ident)), PyTuple_GET_ITEM(path, 2));
    Py_XDECREF(ident);
    if (name == NULL || !PyUnicode_CheckExact(name)) {
        Py_CLEAR(name);
        PyErr_Clear();
    }
    return name;
}
