#define Py_BUILD_CORE_MODULE
#include "compat/layout.h"

#include <internal/pycore_interp.h>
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

ThreadLayout
layout_thread(const PyThreadState *copy, Address original)
{
    return (ThreadLayout){
        .id = copy->id,
        .native_id = copy->native_thread_id,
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
    uint64_t count;
    memcpy(&count, copy, sizeof count);
    count &= (UINT64_C(1) << 48) - 1;               /* without the flags of later versions */
    return count != 0 && count < UINT64_C(1) << 33; /* as even an immortal's is, and no link */
#endif
}

bool
layout_code(const PyCodeObject *copy, Address original, CodeLayout *code)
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
    return copy->ob_base.ob_base.ob_type == &PyCode_Type && is_alive(&copy->ob_base.ob_base);
}
