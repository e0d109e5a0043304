/* The `scope` type. An instance holds no state, so it can be open many times at once. */
#include "base/callbacks.h"
#include "scopes/scopes.h"
#include "scopes/session.h"

static Log *
log_if_recording(void)
{
    return session_is_on() ? session_task_log(PyThreadState_Get()) : NULL;
}

void
scope_enter(const Scope *scope)
{
    Log *log = log_if_recording();
    if (log != NULL) {
        session_enter(log, &scope->info);
    }
    scope_announce(SCOPE_ENTER, scope->info.key, &scope->info);
}

void
scope_leave(const Scope *scope)
{
    scope_announce(SCOPE_LEAVE, scope->info.key, NULL);
    Log *log = log_if_recording();
    if (log != NULL) {
        session_leave(log, scope->info.key);
    }
}

/* Sets *holder to a new reference to the object that owns the result. */
static const char *
encode(const char *argument, PyObject *text, bool optional, PyObject **holder)
{
    if (optional && text == Py_None) {
        return "";
    }
    if (!PyUnicode_Check(text)) {
        PyErr_Format(PyExc_TypeError, "a scope's %s must be a str, not %.100s%s", argument,
                     Py_TYPE(text)->tp_name,
                     PyFunction_Check(text) ? ": write @scope(\"name\")" : "");
        return NULL;
    }
    Py_ssize_t size;
    const char *plain = PyUnicode_AsUTF8AndSize(text, &size);
    if (plain != NULL && strlen(plain) == (size_t)size) {
        *holder = Py_NewRef(text);
        return plain;
    }
    PyErr_Clear(); /* a NUL or a lone surrogate, which no C string can hold */
    *holder = PyUnicode_AsUnicodeEscapeString(text);
    return *holder ? PyBytes_AS_STRING(*holder) : NULL;
}

static PyObject *
scope_new(PyTypeObject *type, PyObject *args, PyObject *kwargs)
{
    static char *keywords[] = {"name", "layer", "phase", "subtract", NULL};
    PyObject *name, *layer = Py_None, *phase = Py_None;
    int subtract = false;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "O|$OOp:scope", keywords, &name, &layer, &phase,
                                     &subtract)) {
        return NULL;
    }
    Scope *self = (Scope *)type->tp_alloc(type, 0);
    const char *name_text = self ? encode("name", name, false, &self->name) : NULL;
    const char *layer_text = name_text ? encode("layer", layer, true, &self->layer) : NULL;
    const char *phase_text = layer_text ? encode("phase", phase, true, &self->phase) : NULL;
    if (phase_text == NULL) {
        Py_XDECREF(self);
        return NULL;
    }
    self->info = scope_info_make(name_text, layer_text, phase_text, subtract);
    return (PyObject *)self;
}

static void
scope_dealloc(PyObject *op)
{
    Scope *self = (Scope *)op;
    PyTypeObject *type = Py_TYPE(self);
    Py_XDECREF(self->name);
    Py_XDECREF(self->layer);
    Py_XDECREF(self->phase);
    type->tp_free(self);
    Py_DECREF(type);
}

bool
scope_check(PyObject *object)
{
    return Py_TYPE(object)->tp_dealloc == scope_dealloc;
}

static PyObject *
scope_repr(PyObject *self)
{
    return PyUnicode_FromFormat("<scope %s>", ((Scope *)self)->info.name);
}

static PyObject *
scope_call(PyObject *self, PyObject *args, PyObject *kwargs)
{
    static char *keywords[] = {"", NULL};
    PyObject *function;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "O:scope", keywords, &function)) {
        return NULL;
    }
    PyObject *result = callback_call("decorate", "(OO)", self, function);
    if (result == NULL && PyErr_ExceptionMatches(PyExc_ImportError)) {
        /* At shutdown nothing can be imported. The program goes on without the scope. */
        if (!runtime_is_finalizing()) {
            PyErr_WriteUnraisable(self);
        }
        PyErr_Clear();
        result = Py_NewRef(function);
    }
    return result;
}

/* Lets an object that holds a scope be copied, or pickled for another process. */
static PyObject *
method_getnewargs(PyObject *self, PyObject *Py_UNUSED(args))
{
    const ScopeInfo *info = &((Scope *)self)->info;
    return Py_BuildValue("(s){sssssO}", info->name, "layer", info->layer, "phase", info->phase,
                         "subtract", info->subtract ? Py_True : Py_False);
}

static PyObject *
method_enter(PyObject *self, PyObject *Py_UNUSED(args))
{
    if (session_is_on() || scopes_have_listener()) {
        scope_enter((Scope *)self);
    }
    return Py_NewRef(self);
}

static PyObject *
method_exit(PyObject *self, PyObject *const *Py_UNUSED(args), Py_ssize_t Py_UNUSED(count))
{
    if (session_is_on() || scopes_have_listener()) {
        scope_leave((Scope *)self);
    }
    Py_RETURN_NONE;
}

static PyObject *
method_switch(PyObject *self, PyObject *args, PyObject *kwargs)
{
    static char *keywords[] = {"phase", NULL};
    const ScopeInfo *own = &((Scope *)self)->info;
    PyObject *phase, *holder = NULL;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "O:switch", keywords, &phase)) {
        return NULL;
    }
    const char *text = encode("phase", phase, true, &holder);
    Log *log = text ? log_if_recording() : NULL;
    if (log != NULL || (text != NULL && scopes_have_listener())) {
        ScopeInfo next = scope_info_make(own->name, own->layer, text, own->subtract);
        if (log != NULL) {
            session_switch(log, own->key, &next);
        }
        scope_announce(SCOPE_SWITCH, own->key, &next);
    }
    Py_XDECREF(holder);
    return text ? Py_NewRef(Py_None) : NULL;
}

/* For a generator that yields: takes this scope, and those that the generator has open within it,
 * off the stack. Returns them for _resume. */
static PyObject *
method_pause(PyObject *self, PyObject *Py_UNUSED(args))
{
    scope_announce(SCOPE_LEAVE, ((Scope *)self)->info.key, NULL);
    Log *log = log_if_recording();
    if (log == NULL) {
        return PyBytes_FromString("");
    }
    lock_take(&log->lock);
    Ticks now = session_time(session_clock);
    size_t height = log_height_of(log, ((Scope *)self)->info.key);
    ScopeKeys *keys = height ? malloc(height * sizeof *keys) : NULL;
    for (size_t left = height; left-- > 0;) {
        ScopeKeys top = log_pause_top(log, now);
        if (keys != NULL) {
            keys[left] = top;
        }
    }
    lock_give(&log->lock);
    Py_ssize_t size = keys ? (Py_ssize_t)(height * sizeof *keys) : 0;
    PyObject *paused = PyBytes_FromStringAndSize((const char *)keys, size);
    free(keys);
    if (paused == NULL) { /* the generator will resume as a new call */
        PyErr_Clear();
        return PyBytes_FromString("");
    }
    return paused;
}

static PyObject *
method_resume(PyObject *self, PyObject *paused)
{
    char *bytes;
    Py_ssize_t size;
    if (PyBytes_AsStringAndSize(paused, &bytes, &size) < 0) {
        return NULL;
    }
    scope_announce(SCOPE_ENTER, ((Scope *)self)->info.key, &((Scope *)self)->info);
    Log *log = log_if_recording();
    if (log == NULL) {
        Py_RETURN_NONE;
    }
    lock_take(&log->lock);
    size_t depth = log->stack.depth;
    Ticks now = session_time(session_clock);
    ScopeKeys keys;
    for (size_t offset = 0; session_is_on() && offset + sizeof keys <= (size_t)size;
         offset += sizeof keys) {
        memcpy(&keys, bytes + offset, sizeof keys);
        log_enter(log, keys.owner, &(ScopeInfo){.key = keys.current}, now);
        if (log->stack.depth == depth) { /* the keys predate a clear(), or this recording */
            break;
        }
    }
    bool resumed = log->stack.depth > depth;
    lock_give(&log->lock);
    if (!resumed) {
        session_enter(log, &((Scope *)self)->info);
    }
    Py_RETURN_NONE;
}

static PyMethodDef scope_methods[] = {
    {"__enter__", method_enter, METH_NOARGS, NULL},
    {"__exit__", (PyCFunction)(void (*)(void))method_exit, METH_FASTCALL, NULL},
    {"switch", (PyCFunction)(void (*)(void))method_switch, METH_VARARGS | METH_KEYWORDS,
     PyDoc_STR("switch($self, /, phase)\n--\n\nEnd this open scope, and go on in another phase.")},
    {"__getnewargs_ex__", method_getnewargs, METH_NOARGS, NULL},
    {"_pause", method_pause, METH_NOARGS, NULL},
    {"_resume", method_resume, METH_O, NULL},
    {0},
};

static PyType_Slot scope_slots[] = {
    {Py_tp_doc,
     (void *)PyDoc_STR("scope(name, *, layer=None, phase=None, subtract=False)\n--\n\n"
                       "Marks code for Scopes to time. A context manager and a decorator.")},
    {Py_tp_new, scope_new},
    {Py_tp_call, scope_call},
    {Py_tp_repr, scope_repr},
    {Py_tp_methods, scope_methods},
    {Py_tp_dealloc, scope_dealloc},
    {0},
};

PyType_Spec scope_spec = {
    .name = "fastlsprof.scope",
    .basicsize = sizeof(Scope),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE,
    .slots = scope_slots,
};
