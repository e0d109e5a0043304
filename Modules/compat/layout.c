#define Py_BUILD_CORE_MODULE
#include "compat/layout.h"

#include <internal/pycore_dict.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_moduleobject.h>
#include <internal/pycore_runtime.h>
#if PY_VERSION_HEX >= 0x030E0000
#include <internal/pycore_interpframe_structs.h>
#else
#include <internal/pycore_frame.h>
#endif

const size_t FRAME_SIZE = offsetof(_PyInterpreterFrame, localsplus);
_Static_assert(offsetof(_PyInterpreterFrame, localsplus) <= FRAME_SIZE_LIMIT, "frames have grown");

InterpreterLayout
layout_interpreter(const PyInterpreterState *interpreter)
{
    return (InterpreterLayout){(Address)&interpreter->threads.head,
                               (Address)&interpreter->threads.next_unique_id};
}

GilLayout
layout_gil(const PyInterpreterState *interpreter)
{
#ifdef Py_GIL_DISABLED
    return (GilLayout){0};
#else
#if PY_VERSION_HEX >= 0x030C0000
    /* Through the pointer, as patch releases move the GIL itself. */
    const struct _gil_runtime_state *gil = interpreter->ceval.gil;
#else
    const struct _gil_runtime_state *gil = &_PyRuntime.ceval.gil;
#endif
    return interpreter == PyInterpreterState_Main()
               ? (GilLayout){(Address)&gil->last_holder, (Address)&gil->switch_number}
               : (GilLayout){0};
#endif
}

const void *
layout_if_permanent(Address start, size_t size)
{
    size_t offset = start - (Address)&_PyRuntime;
    bool inside = offset < sizeof _PyRuntime && size <= sizeof _PyRuntime - offset;
    return inside ? (const char *)&_PyRuntime + offset : NULL;
}

const int *
layout_collecting_flag(const PyInterpreterState *interpreter)
{
    return &interpreter->gc.collecting;
}

ThreadLayout
layout_thread(const PyThreadState *copy, Address original)
{
    return (ThreadLayout){
        .id = copy->id,
        .native_id = copy->native_thread_id,
        .handle = copy->thread_id,
        .interpreter = (Address)copy->interp,
        .next = (Address)copy->next,
#if PY_VERSION_HEX >= 0x030D0000
        .current_frame_field = original + offsetof(PyThreadState, current_frame),
#else
        .current_frame_field = (Address)copy->cframe + offsetof(_PyCFrame, current_frame),
        .c_frame = (Address)copy->cframe,
#endif
        .chunk = (Address)copy->datastack_chunk,
        .chunk_top = (Address)copy->datastack_top,
        .chunk_end = (Address)copy->datastack_limit,
        /* A thread's first chunk leaves one slot free. */
        .chunk_first_frames =
            (Address)copy->datastack_chunk + offsetof(_PyStackChunk, data) + sizeof(PyObject *),
    };
}

static FrameKind
frame_kind(char owner)
{
    switch (owner) {
        case FRAME_OWNED_BY_THREAD:
            return FRAME_ORDINARY;
        case FRAME_OWNED_BY_GENERATOR:
            return FRAME_GENERATOR;
#if PY_VERSION_HEX >= 0x030E0000
        case FRAME_OWNED_BY_INTERPRETER:
            return FRAME_ENTRY;
#elif PY_VERSION_HEX >= 0x030C0000
        case FRAME_OWNED_BY_CSTACK:
            return FRAME_ENTRY;
#endif
        default:
            return FRAME_INVALID;
    }
}

FrameLayout
layout_frame(const void *copy)
{
    _PyInterpreterFrame frame;
    memcpy(&frame, copy, FRAME_SIZE);
#if PY_VERSION_HEX < 0x030C0000
    char is_entry = ((const char *)copy)[offsetof(_PyInterpreterFrame, is_entry)]; /* any byte */
#endif
    return (FrameLayout){
        .kind = frame_kind(frame.owner),
        .previous = (Address)frame.previous,
#if PY_VERSION_HEX >= 0x030E0000
        .code = frame.f_executable.bits & ~(Address)3, /* the low bits are a tag */
        .instruction = (Address)frame.instr_ptr,
#elif PY_VERSION_HEX >= 0x030D0000
        .code = (Address)frame.f_executable,
        .instruction = (Address)frame.instr_ptr,
#else
        .code = (Address)frame.f_code,
        .instruction = (Address)frame.prev_instr,
#endif
#if PY_VERSION_HEX < 0x030E0000
        .running = frame.stacktop < 0,
#endif
#ifdef Py_GIL_DISABLED
        .bytecode_copy = frame.tlbc_index,
#endif
#if PY_VERSION_HEX < 0x030C0000
        .called_from_c = is_entry != 0,
#endif
    };
}

Address
layout_outer_c_frame_field(Address c_frame)
{
#if PY_VERSION_HEX < 0x030C0000
    return c_frame + offsetof(_PyCFrame, previous);
#else
    return 0;
#endif
}

/* A freed object keeps all its fields but the first word, which links it into a free list. */
static bool
is_alive(const PyObject *copy)
{
#ifdef Py_GIL_DISABLED
    return copy->ob_ref_local != 0 || copy->ob_ref_shared >> _Py_REF_SHARED_SHIFT > 0;
#else
    /* An immortal's count can pass 2**32 by a little. On macOS, links begin soon after that. */
    const uint64_t lowest_link = (UINT64_C(1) << 32) + 4096;
    uint64_t count;
    memcpy(&count, copy, sizeof count);
    count &= (UINT64_C(1) << 48) - 1; /* without the flags of later versions */
    return count != 0 && count < lowest_link;
#endif
}

bool
layout_code(const PyCodeObject *copy, Address original, Address code_type, CodeLayout *code)
{
    *code = (CodeLayout){
        .name = (Address)copy->co_name,
        .qualified_name = (Address)copy->co_qualname,
        .file = (Address)copy->co_filename,
        .line_table = (Address)copy->co_linetable,
        .bytecode = original + CODE_SIZE,
        .instructions = copy->ob_base.ob_size,
        .first_traceable = copy->_co_firsttraceable,
        .first_line = copy->co_firstlineno,
#if PY_VERSION_HEX >= 0x030C0000
        .version = copy->co_version,
#endif
#ifdef Py_GIL_DISABLED
        .bytecode_copies = (Address)copy->co_tlbc + offsetof(_PyCodeArray, entries),
#endif
    };
    return (Address)copy->ob_base.ob_base.ob_type == code_type && is_alive(&copy->ob_base.ob_base);
}

#if PY_VERSION_HEX >= 0x030D0000
/* From 3.13, the interpreter publishes most of the offsets. */
static _Py_DebugOffsets
published_offsets(const void *runtime, size_t size)
{
    _Py_DebugOffsets offsets = {0};
    memcpy(&offsets, runtime, Py_MIN(size, sizeof offsets));
    return offsets;
}
#endif

bool
layout_agrees(const void *runtime, size_t size)
{
#if PY_VERSION_HEX >= 0x030D0000
    _Py_DebugOffsets offsets = published_offsets(runtime, size);
#define AGREES(published, type, field) (offsets.published == offsetof(type, field))
    return AGREES(interpreter_state.threads_head, PyInterpreterState, threads.head) &&
           AGREES(interpreter_state.gc, PyInterpreterState, gc) &&
           AGREES(gc.collecting, struct _gc_runtime_state, collecting) &&
           AGREES(thread_state.next, PyThreadState, next) &&
           AGREES(thread_state.interp, PyThreadState, interp) &&
           AGREES(thread_state.current_frame, PyThreadState, current_frame) &&
           AGREES(thread_state.thread_id, PyThreadState, thread_id) &&
           AGREES(thread_state.native_thread_id, PyThreadState, native_thread_id) &&
           AGREES(thread_state.datastack_chunk, PyThreadState, datastack_chunk) &&
           AGREES(interpreter_frame.previous, _PyInterpreterFrame, previous) &&
           AGREES(interpreter_frame.executable, _PyInterpreterFrame, f_executable) &&
           AGREES(interpreter_frame.instr_ptr, _PyInterpreterFrame, instr_ptr) &&
           AGREES(interpreter_frame.owner, _PyInterpreterFrame, owner) &&
           AGREES(interpreter_frame.localsplus, _PyInterpreterFrame, localsplus) &&
           AGREES(code_object.name, PyCodeObject, co_name) &&
           AGREES(code_object.qualname, PyCodeObject, co_qualname) &&
           AGREES(code_object.filename, PyCodeObject, co_filename) &&
           AGREES(code_object.linetable, PyCodeObject, co_linetable) &&
           AGREES(code_object.firstlineno, PyCodeObject, co_firstlineno) &&
           AGREES(code_object.co_code_adaptive, PyCodeObject, co_code_adaptive);
#else
    return true;
#endif
}

static bool
thread_agrees(PyThreadState *state)
{
    const int attempts = 100; /* threads come and go without the GIL */
    PyInterpreterState *interpreter = PyThreadState_GetInterpreter(state);
    bool listed = false;
    for (int i = 0; !listed && i < attempts; i++) {
        listed = interpreter->threads.head == PyInterpreterState_ThreadHead(interpreter) &&
                 state->next == PyThreadState_Next(state);
    }
    return listed && state->interp == interpreter && state->id == PyThreadState_GetID(state) &&
           state->id <= interpreter->threads.next_unique_id;
}

static bool
attribute_is(PyCodeObject *code, const char *name, Address expected)
{
    PyObject *value = PyObject_GetAttrString((PyObject *)code, name);
    bool same = (Address)value == expected;
    Py_XDECREF(value);
    return same;
}

static const _PyInterpreterFrame *
current_frame(const PyThreadState *state)
{
#if PY_VERSION_HEX >= 0x030D0000
    return state->current_frame;
#else
    return state->cframe->current_frame;
#endif
}

Address
layout_current_frame(const PyThreadState *state)
{
    return (Address)current_frame(state);
}

static bool
frame_agrees(PyThreadState *state, PyFrameObject *object)
{
    const _PyInterpreterFrame *current = current_frame(state);
    ThreadLayout thread = layout_thread(state, (Address)state);
    if ((Address)current < thread.chunk || (Address)current >= thread.chunk_top) {
        return false;
    }
    FrameLayout frame = layout_frame(current);
    PyCodeObject *original = PyFrame_GetCode(object);
    CodeLayout code;
    bool agrees = frame.kind == FRAME_ORDINARY && frame.code == (Address)original &&
                  layout_code(original, frame.code, (Address)&PyCode_Type, &code) &&
                  (frame.bytecode_copy != 0 ||
                   frame.instruction == code.bytecode + (Address)PyFrame_GetLasti(object)) &&
                  attribute_is(original, "co_name", code.name) &&
                  attribute_is(original, "co_qualname", code.qualified_name) &&
                  attribute_is(original, "co_filename", code.file) &&
                  attribute_is(original, "co_linetable", code.line_table);
    Py_DECREF(original);
    return agrees;
}

int
layout_check(void)
{
    PyThreadState *state = PyThreadState_Get();
    PyFrameObject *frame = PyEval_GetFrame();
    if (layout_agrees(&_PyRuntime, sizeof _PyRuntime) && thread_agrees(state) &&
        (frame == NULL || frame_agrees(state, frame))) {
        return 0;
    }
    if (!PyErr_Occurred()) {
        PyErr_Format(PyExc_NotImplementedError,
                     "cannot sample: fastlsprof was built for Python " PY_VERSION
                     ", and this Python %lu.%lu.%lu lays out its threads or frames differently."
                     " Build it again: pip install --force-reinstall --no-cache-dir"
                     " --no-binary fastlsprof fastlsprof",
                     Py_Version >> 24, Py_Version >> 16 & 0xFF, Py_Version >> 8 & 0xFF);
    }
    return -1;
}

PyObject *
layout_offsets(const void *runtime, size_t size)
{
#if PY_VERSION_HEX >= 0x030D0000
    _Py_DebugOffsets published = published_offsets(runtime, size);
#define IN_INTERPRETER(name, field) ((Py_ssize_t)published.interpreter_state.name)
#else
#define IN_INTERPRETER(name, field) AT(PyInterpreterState, field)
#endif
    const Py_ssize_t word = sizeof(void *);
#define AT(type, field) ((Py_ssize_t)offsetof(type, field))
    const struct {
        const char *name;
        Py_ssize_t value;
    } offsets[] = {
        {"main_interpreter", AT(_PyRuntimeState, interpreters.main)},
        {"sys", IN_INTERPRETER(sysdict, sysdict)},
        {"first_thread", AT(PyInterpreterState, threads.head)},
        {"thread_next", AT(PyThreadState, next)},
        {"thread_interpreter", AT(PyThreadState, interp)},
        {"thread_id", AT(PyThreadState, id)},
        {"thread_native_id", AT(PyThreadState, native_thread_id)},
        {"gil_holder", AT(struct _gil_runtime_state, last_holder)},
        {"gil_locked", AT(struct _gil_runtime_state, locked)},
        {"type", AT(PyObject, ob_type)},
        {"size", AT(PyVarObject, ob_size)},
        {"shared_keys", AT(PyHeapTypeObject, ht_cached_keys)},
        {"module_dict", AT(PyModuleObject, md_dict)},
        {"list_items", AT(PyListObject, ob_item)},
        {"dict_keys", AT(PyDictObject, ma_keys)},
        {"dict_values", AT(PyDictObject, ma_values)},
        {"keys_index_bits", AT(PyDictKeysObject, dk_log2_index_bytes)},
        {"keys_kind", AT(PyDictKeysObject, dk_kind)},
        {"keys_count", AT(PyDictKeysObject, dk_nentries)},
        {"keys_index", AT(PyDictKeysObject, dk_indices)},
        {"values", AT(PyDictValues, values)},
#ifdef Py_GIL_DISABLED
        {"instance_dict", -word},
#else
        {"instance_dict", -3 * word},
#endif
#if PY_VERSION_HEX >= 0x030D0000
        {"inline_values", sizeof(PyObject)},
#else
        {"instance_values", (PY_VERSION_HEX >= 0x030C0000 ? -3 : -4) * word},
#endif
#if PY_VERSION_HEX >= 0x030C0000
        {"interpreter_gil", IN_INTERPRETER(gil_runtime_state, _gil)},
        {"digits", AT(PyLongObject, long_value.ob_digit)},
#else
        {"runtime_gil", AT(_PyRuntimeState, ceval.gil)},
        {"digits", AT(PyLongObject, ob_digit)},
#endif
    };
    PyObject *dict = PyDict_New();
    for (size_t i = 0; dict != NULL && i < Py_ARRAY_LENGTH(offsets); i++) {
        PyObject *value = PyLong_FromSsize_t(offsets[i].value);
        if (value == NULL || PyDict_SetItemString(dict, offsets[i].name, value) < 0) {
            Py_CLEAR(dict);
        }
        Py_XDECREF(value);
    }
    return dict;
}

/* Only a build with the JIT has this function, and Windows has no weak imports. */
#if PY_VERSION_HEX >> 16 == 0x030D && defined(HAVE_SAMPLER) && !defined(MS_WINDOWS)
#define MAY_HAVE_OPTIMIZER
#pragma weak _Py_GetOptimizer
#endif

PyObject *
layout_jit_is_on(void)
{
#if PY_VERSION_HEX >= 0x030E0000
    PyObject *jit = PySys_GetObject("_jit");
    return jit ? PyObject_CallMethod(jit, "is_enabled", NULL) : Py_NewRef(Py_False);
#elif defined(MAY_HAVE_OPTIMIZER)
    PyObject *optimizer = _Py_GetOptimizer ? (PyObject *)_Py_GetOptimizer() : NULL;
    bool is_on = optimizer != NULL;
    Py_XDECREF(optimizer);
    return PyBool_FromLong(is_on);
#else
    Py_RETURN_FALSE;
#endif
}
