#include "sampler/remote.h"

#include "os/linux/thread.h"
#include "sampler/codes.h"

bool
remote_aim(PyObject *target, Plan *plan)
{
    unsigned long long interpreter, code_type, text_type;
    int pid;
    if (!PyArg_Parse(target, "(iKKK)", &pid, &interpreter, &code_type, &text_type)) {
        return false;
    }
    plan->target = (Target){pid, code_type, text_type};
    plan->interpreter = (PyInterpreterState *)interpreter; // NOLINT(performance-no-int-to-ptr)
    return true;
}

static PyObject *
remote_offsets(PyObject *module, PyObject *args)
{
    const char *runtime;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(args, "y#", &runtime, &size)) {
        return NULL;
    }
    return layout_offsets(runtime, (size_t)size);
}

static PyObject *
remote_layout_agrees(PyObject *module, PyObject *args)
{
    const char *runtime;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(args, "y#", &runtime, &size) || layout_check() < 0) {
        return NULL;
    }
    return PyBool_FromLong(layout_agrees(runtime, (size_t)size));
}

static PyObject *
remote_text(PyObject *module, PyObject *args)
{
    int file;
    unsigned long long text_type, address;
    if (!PyArg_ParseTuple(args, "iKK", &file, &text_type, &address)) {
        return NULL;
    }
    return codes_text_at(&(MemoryReader){.text_type = text_type, .file = file}, address);
}

static PyObject *
remote_stacks(PyObject *module, PyObject *args)
{
    PyObject *target;
    unsigned int capacity;
    Variable no_labels = {0};
    Plan plan = {.interval = 1, .variable = &no_labels, .filtered = os_filter_may_kill()};
    Store store = {0};
    if (!PyArg_ParseTuple(args, "OI", &target, &capacity) || !remote_aim(target, &plan)) {
        return NULL;
    }
    Watch *watch = store_init(&store, capacity) ? watch_new(&plan, &store) : NULL;
    PyObject *stacks = NULL;
    if (watch == NULL) {
        PyErr_SetFromErrno(PyExc_OSError);
    }
    else {
        watch_round(watch, 1, true);
        watch_free(watch);
        stacks = store_copy_finish(store_copy(&store));
    }
    store_free(&store);
    return stacks;
}

PyMethodDef remote_functions[] = {
    {"remote_offsets", remote_offsets, METH_VARARGS, NULL},
    {"remote_layout_agrees", remote_layout_agrees, METH_VARARGS, NULL},
    {"remote_text", remote_text, METH_VARARGS, NULL},
    {"remote_stacks", remote_stacks, METH_VARARGS, NULL},
    {0},
};
