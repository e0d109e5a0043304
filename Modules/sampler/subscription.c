/* A sampler that follows one context, as Python sees it. */
#include "base/columns.h"
#include "os/thread.h"
#include "sampler/sampler.h"
#include "sampler/shared.h"
#include "sampler/suspended.h"

/* Guarded by the shared sampler's lock as an object, and by its ticker's. */
typedef struct {
    PyObject_HEAD
    PyObject *sampler;
    Shared shared;
    Subscriber subscriber;
    PyObject *context; /* the owner's, held so that no other gets its address */
} Subscription;

static PyObject *
subscription_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(kwargs))
{
    PyObject *sampler;
    Shared shared;
    if (!PyArg_ParseTuple(args, "O:Subscription", &sampler) || !shared_from(sampler, &shared)) {
        return NULL;
    }
    Subscription *self = (Subscription *)type->tp_alloc(type, 0);
    if (self != NULL) {
        self->sampler = Py_NewRef(sampler);
        self->shared = shared;
    }
    return (PyObject *)self;
}

#define LOCKED(self, statements)                \
    Py_BEGIN_CRITICAL_SECTION((self)->sampler); \
    ticker_lock((self)->shared.ticker);         \
    statements;                                 \
    ticker_unlock((self)->shared.ticker);       \
    Py_END_CRITICAL_SECTION()

static void
subscription_dealloc(PyObject *op)
{
    Subscription *self = (Subscription *)op;
    PyTypeObject *type = Py_TYPE(self);
    LOCKED(self, audience_remove(&self->subscriber));
    Py_XDECREF(self->context);
    Py_DECREF(self->sampler);
    type->tp_free(self);
    Py_DECREF(type);
}

/* The caller keeps `waiter` alive until stop(). */
static PyObject *
subscription_start(PyObject *op, PyObject *args)
{
    Subscription *self = (Subscription *)op;
    unsigned long long number;
    PyObject *waiter;
    Py_ssize_t frame_offset;
    if (!PyArg_ParseTuple(args, "KOn:start", &number, &waiter, &frame_offset)) {
        return NULL;
    }
    PyThreadState *state = PyThreadState_Get();
    Owner owner = {number, (Address)state->context,
                   .thread = {PyThreadState_GetID(state), state->native_thread_id}};
    if (frame_offset >= 0) {
        owner.frame_field = greenlet_frame_field(waiter, frame_offset);
    }
    else if (waiter != Py_None) {
        owner.coroutine = (Address)waiter;
    }
    PyObject *previous;
    LOCKED(self, {
        audience_start(self->shared.audience, &self->subscriber, owner);
        previous = self->context;
        self->context = Py_XNewRef(state->context);
    });
    Py_XDECREF(previous);
    return PyLong_FromUnsignedLongLong(owner.thread.native_id);
}

/* Returns the native ids of the other threads that it has samples of. */
static PyObject *
subscription_stop(PyObject *op, PyObject *Py_UNUSED(args))
{
    Subscription *self = (Subscription *)op;
    PyObject *context;
    uint64_t others[SEPARATE_TRACKS];
    size_t count = 0;
    LOCKED(self, {
        const Subscriber *subscriber = &self->subscriber;
        for (size_t i = 0; i < subscriber->child_count; i++) {
            if (subscriber->children[i].thread.id != subscriber->owner.thread.id) {
                others[count++] = subscriber->children[i].thread.native_id;
            }
        }
        audience_stop(self->shared.audience, &self->subscriber);
        context = self->context;
        self->context = NULL;
    });
    Py_XDECREF(context);
    PyObject *ids = PyList_New(0);
    for (size_t i = 0; ids != NULL && i < count; i++) {
        list_append_new(&ids, PyLong_FromUnsignedLongLong(others[i]));
    }
    return ids;
}

static PyObject *
subscription_clear(PyObject *op, PyObject *Py_UNUSED(args))
{
    Subscription *self = (Subscription *)op;
    LOCKED(self, audience_clear(&self->subscriber));
    Py_RETURN_NONE;
}

static PyObject *
subscription_export(PyObject *op, PyObject *args)
{
    Subscription *self = (Subscription *)op;
    PyObject *code;
    int clear;
    if (!PyArg_ParseTuple(args, "Op:export", &code, &clear)) {
        return NULL;
    }
    const PyCodeObject *outermost = PyCode_Check(code) ? (PyCodeObject *)code : NULL;
    StoreCopy *copy;
    LOCKED(self, {
        copy = audience_copy(self->shared.audience, &self->subscriber, outermost);
        if (copy != NULL && clear) {
            audience_clear(&self->subscriber);
        }
    });
    return store_copy_finish(copy);
}

static PyObject *
subscription_find_frame(PyObject *Py_UNUSED(type), PyObject *args)
{
    PyObject *greenlet, *frame;
    MemoryReader reader;
    if (!PyArg_ParseTuple(args, "OO:find_frame", &greenlet, &frame)) {
        return NULL;
    }
    if (!memory_open(&reader, (Target){0}, os_filter_may_kill())) {
        return PyErr_SetFromErrno(PyExc_OSError);
    }
    Py_ssize_t offset = greenlet_find_frame(&reader, greenlet, frame);
    memory_close(&reader);
    return PyLong_FromSsize_t(offset);
}

static PyMethodDef subscription_methods[] = {
    {"start", subscription_start, METH_VARARGS, NULL},
    {"stop", subscription_stop, METH_NOARGS, NULL},
    {"clear", subscription_clear, METH_NOARGS, NULL},
    {"export", subscription_export, METH_VARARGS, NULL},
    {"find_frame", subscription_find_frame, METH_VARARGS | METH_STATIC, NULL},
    {0},
};

static PyType_Slot subscription_slots[] = {
    {Py_tp_doc, (void *)PyDoc_STR("Subscription(sampler, /)\n--\n\n"
                                  "Counts the samples of one context.")},
    {Py_tp_new, subscription_new},
    {Py_tp_methods, subscription_methods},
    {Py_tp_dealloc, subscription_dealloc},
    {0},
};

PyType_Spec subscription_spec = {
    .name = "fastlsprof._core.Subscription",
    .basicsize = sizeof(Subscription),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE,
    .slots = subscription_slots,
};
