#include "sampler/collector.h"

#include <stdatomic.h>

/* An interpreter has one collection at a time, so there is one writer. */
struct CollectorWatch {
    PyObject_HEAD
    const int *collecting; /* the interpreter's flag */
    uint64_t collections;
    _Atomic uint64_t number, thread;
    _Atomic Address frame;
};

static PyObject *
collector_watch_new(PyTypeObject *type, PyObject *Py_UNUSED(args), PyObject *Py_UNUSED(kwargs))
{
    CollectorWatch *self = (CollectorWatch *)type->tp_alloc(type, 0);
    if (self != NULL) {
        self->collecting = layout_collecting_flag(PyInterpreterState_Get());
    }
    return (PyObject *)self;
}

static PyObject *
watch_call(PyObject *op, PyObject *args, PyObject *Py_UNUSED(kwargs))
{
    CollectorWatch *self = (CollectorWatch *)op;
    PyObject *phase, *info;
    if (!PyArg_ParseTuple(args, "UO:CollectorWatch", &phase, &info)) {
        return NULL;
    }
    self->number = 0;
    if (PyUnicode_CompareWithASCIIString(phase, "start") == 0) {
        PyThreadState *state = PyThreadState_Get();
        self->thread = PyThreadState_GetID(state);
        self->frame = layout_current_frame(state);
        self->number = ++self->collections;
    }
    Py_RETURN_NONE;
}

static PyObject *
watch_is_collecting(PyObject *op, PyObject *Py_UNUSED(args))
{
    return PyBool_FromLong(atomic_load((const atomic_int *)((CollectorWatch *)op)->collecting));
}

int
collector_watch_from(PyObject *object, CollectorWatch **watch)
{
    if (Py_TYPE(object)->tp_call != watch_call) {
        PyErr_SetString(PyExc_TypeError, "expected a CollectorWatch");
        return 0;
    }
    *watch = (CollectorWatch *)object;
    return 1;
}

Collection
collection_now(CollectorWatch *watch, const MemoryReader *reader)
{
    uint64_t number = watch->number;
    int collecting;
    /* The "stop" callback is missed if the program changes gc.callbacks during a collection. */
    if (number != 0 &&
        memory_read(reader, &collecting, (Address)watch->collecting, sizeof collecting) &&
        !collecting) {
        atomic_compare_exchange_strong(&watch->number, &number, 0);
        number = 0;
    }
    return (Collection){number, watch->thread, watch->frame};
}

bool
collection_is_current(CollectorWatch *watch, Collection collection)
{
    return watch->number == collection.number;
}

static PyMethodDef watch_methods[] = {
    {"is_collecting", watch_is_collecting, METH_NOARGS, NULL},
    {0},
};

static PyType_Slot watch_slots[] = {
    {Py_tp_doc, (void *)PyDoc_STR("CollectorWatch()\n--\n\nTells samplers of collections.")},
    {Py_tp_new, collector_watch_new},
    {Py_tp_call, watch_call},
    {Py_tp_methods, watch_methods},
    {0},
};

PyType_Spec collector_watch_spec = {
    .name = "fastlsprof._core.CollectorWatch",
    .basicsize = sizeof(CollectorWatch),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE,
    .slots = watch_slots,
};
