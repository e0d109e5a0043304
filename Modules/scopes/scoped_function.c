/* What @scope makes of an ordinary function. It binds and pickles as the function does. */
#include "scopes/scopes.h"

#include <structmember.h>

typedef struct {
    PyObject_HEAD
    vectorcallfunc vectorcall;
    Scope *scope;
    PyObject *function, *dict, *weak_references;
} ScopedFunction;

static PyObject *
call(PyObject *op, PyObject *const *args, size_t nargsf, PyObject *names)
{
    const ScopedFunction *self = (ScopedFunction *)op;
    if (Py_EnterRecursiveCall(" in a scoped function") < 0) {
        return NULL;
    }
    scope_enter(self->scope);
    PyObject *result = PyObject_Vectorcall(self->function, args, nargsf, names);
    scope_leave(self->scope);
    Py_LeaveRecursiveCall();
    return result;
}

static PyObject *
create(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(kwargs))
{
    PyObject *scope, *function;
    if (!PyArg_ParseTuple(args, "OO:ScopedFunction", &scope, &function)) {
        return NULL;
    }
    if (!scope_check(scope)) {
        PyErr_SetString(PyExc_TypeError, "the first argument must be a scope");
        return NULL;
    }
    ScopedFunction *self = (ScopedFunction *)type->tp_alloc(type, 0);
    if (self != NULL) {
        self->vectorcall = call;
        self->scope = (Scope *)Py_NewRef(scope);
        self->function = Py_NewRef(function);
    }
    return (PyObject *)self;
}

static PyObject *
bind(PyObject *self, PyObject *instance, PyObject *Py_UNUSED(type))
{
    return instance == NULL || instance == Py_None ? Py_NewRef(self) : PyMethod_New(self, instance);
}

/* Forwards __code__, __defaults__ and the like, for tools that look inside functions. */
static PyObject *
get_attribute(PyObject *self, PyObject *name)
{
    PyObject *value = PyObject_GenericGetAttr(self, name);
    if (value != NULL || !PyErr_ExceptionMatches(PyExc_AttributeError)) {
        return value;
    }
    PyErr_Clear();
    return PyObject_GetAttr(((ScopedFunction *)self)->function, name);
}

/* Gives the function's class, so that inspect.isfunction and its users still see a function. */
static PyObject *
get_class(PyObject *self, void *Py_UNUSED(closure))
{
    PyObject *inner = self;
    while (Py_IS_TYPE(inner, Py_TYPE(self))) {
        inner = ((ScopedFunction *)inner)->function;
    }
    return Py_NewRef(Py_TYPE(PyFunction_Check(inner) ? inner : self));
}

static PyObject *
represent(PyObject *self)
{
    return PyObject_Repr(((ScopedFunction *)self)->function);
}

static PyObject *
reduce(PyObject *self, PyObject *Py_UNUSED(args))
{
    return PyObject_GetAttrString(self, "__qualname__");
}

static int
traverse(PyObject *op, visitproc visit, void *arg)
{
    ScopedFunction *self = (ScopedFunction *)op;
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(self->function);
    Py_VISIT(self->dict);
    return 0;
}

static void
dealloc(PyObject *op)
{
    ScopedFunction *self = (ScopedFunction *)op;
    PyTypeObject *type = Py_TYPE(self);
    PyObject_GC_UnTrack(self);
    PyObject_ClearWeakRefs(op);
    Py_XDECREF(self->scope);
    Py_XDECREF(self->function);
    Py_XDECREF(self->dict);
    type->tp_free(self);
    Py_DECREF(type);
}

static PyMemberDef members[] = {
    {"__vectorcalloffset__", T_PYSSIZET, offsetof(ScopedFunction, vectorcall), READONLY, NULL},
    {"__dictoffset__", T_PYSSIZET, offsetof(ScopedFunction, dict), READONLY, NULL},
    {"__weaklistoffset__", T_PYSSIZET, offsetof(ScopedFunction, weak_references), READONLY, NULL},
    {0},
};

static PyGetSetDef properties[] = {
    {"__class__", get_class, NULL, NULL, NULL},
    {"__dict__", PyObject_GenericGetDict, PyObject_GenericSetDict, NULL, NULL},
    {0},
};

static PyMethodDef methods[] = {
    {"__reduce__", reduce, METH_NOARGS, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, create},
    {Py_tp_call, PyVectorcall_Call},
    {Py_tp_descr_get, bind},
    {Py_tp_getattro, get_attribute},
    {Py_tp_repr, represent},
    {Py_tp_members, members},
    {Py_tp_getset, properties},
    {Py_tp_methods, methods},
    {Py_tp_traverse, traverse},
    {Py_tp_dealloc, dealloc},
    {0},
};

PyType_Spec scoped_function_spec = {
    .name = "fastlsprof._core.ScopedFunction",
    .basicsize = sizeof(ScopedFunction),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL |
             Py_TPFLAGS_METHOD_DESCRIPTOR | Py_TPFLAGS_IMMUTABLETYPE,
    .slots = slots,
};
