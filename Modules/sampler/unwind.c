#include "sampler/unwind.h"

#include <link.h>
#include <sys/stat.h>
#include <unistd.h>

/* Tells a file from one that takes its place. All zeros if there is none. */
typedef struct {
    uint64_t inode, size, modified;
} Stamp;

typedef struct Library {
    struct Library *next;
    const Libdw *libdw;
    Stamp stamp;
    Blob blob; /* its name is the path, and its qualified name the stamp */
} Library;

typedef struct {
    unsigned long long loads, unloads;
} LoaderCounts;

struct Unwinder {
    Libdw libdw;
    Gate *gate;
    bool hide_interpreter;
    Dwfl *session; /* NULL if the libraries have to be listed */
    Library *libraries;
    LoaderCounts counts;
    Ticks last_unload; /* when it was noticed */

    const CStack *stack;
    Address limit;
    CFrame frames[MOST_C_FRAMES];
    size_t depth;
};

static Stamp
stamp_of(const char *path)
{
    struct stat status;
    if (path[0] != '/' || stat(path, &status) != 0) {
        return (Stamp){0};
    }
    uint64_t modified =
        (uint64_t)status.st_mtim.tv_sec * 1000000000 + (uint64_t)status.st_mtim.tv_nsec;
    return (Stamp){status.st_ino, (uint64_t)status.st_size, modified};
}

static int
add_library(DwflModule *module, void **user_data, const char *path, Address start, void *argument)
{
    Unwinder *unwinder = argument;
    size_t length = strlen(path), size = (sizeof(Blob) + length + sizeof(Stamp) + 3) & ~(size_t)3;
    Library *library = *user_data = calloc(1, sizeof(Library) + size);
    if (library != NULL) {
        *library = (Library){unwinder->libraries, &unwinder->libdw, stamp_of(path),
                             .blob = {.size = (uint32_t)size,
                                      .kind = BLOB_LIBRARY,
                                      .field_size = {(uint32_t)length, sizeof(Stamp)}}};
        char *fields = (char *)library + offsetof(Library, blob) + sizeof(Blob);
        memcpy(fields, path, length + 1);
        memcpy(fields + length, &library->stamp, sizeof(Stamp));
        unwinder->libraries = library;
    }
    return 0;
}

static int
find_elf(DwflModule *module, void **user_data, const char *path, Address start, char **found,
         void **elf)
{
    const Library *library = *user_data;
    Stamp now = stamp_of(path);
    if (library == NULL || memcmp(&now, &library->stamp, sizeof now) != 0) {
        return -1;
    }
    return library->libdw->linux_proc_find_elf(module, user_data, path, start, found, elf);
}

/* libdw's own search may ask a server. The tables for unwinding are in the library itself. */
static int
find_no_debug_file(DwflModule *module, void **user_data, const char *name, Address start,
                   const char *path, const char *link, uint32_t checksum, char **found)
{
    return -1;
}

static int
next_thread(Dwfl *session, void *unwinder, void **thread_argument)
{
    return 0;
}

static bool
get_thread(Dwfl *session, int id, void *unwinder, void **thread_argument)
{
    *thread_argument = unwinder;
    return true;
}

static bool
read_word(Dwfl *session, Address address, uint64_t *word, void *argument)
{
    const CStack *stack = ((Unwinder *)argument)->stack;
    Address offset = address - stack->registers[REGISTER_SP];
    if (stack->size < sizeof *word || offset > stack->size - sizeof *word) {
        return false;
    }
    memcpy(word, stack->bytes + offset, sizeof *word);
    return true;
}

static bool
set_registers(DwflThread *thread, void *argument)
{
    const Unwinder *unwinder = argument;
    const CStack *stack = unwinder->stack;
    for (int i = 0; i < REGISTERS; i++) {
        if ((stack->has_all_registers || i == REGISTER_SP || i == REGISTER_PC) &&
            !unwinder->libdw.thread_state_registers(thread, i, 1, &stack->registers[i])) {
            return false;
        }
    }
    return true;
}

static void
forget_libraries(Unwinder *unwinder)
{
    unwinder->libdw.end(unwinder->session);
    unwinder->session = NULL;
    while (unwinder->libraries != NULL) {
        Library *library = unwinder->libraries;
        unwinder->libraries = library->next;
        free(library);
    }
}

static bool
list_libraries(Unwinder *unwinder)
{
    static const DwflFileCallbacks files = {find_elf, find_no_debug_file, {0}};
    static const DwflThreadCallbacks threads = {
        next_thread, get_thread, read_word, set_registers, {0}};
    const Libdw *libdw = &unwinder->libdw;
    Dwfl *session = unwinder->session = libdw->begin(&files);
    if (session != NULL && libdw->linux_proc_report(session, getpid()) == 0 &&
        libdw->report_end(session, NULL, NULL) == 0 &&
        libdw->getmodules(session, add_library, unwinder, 0) == 0 &&
        libdw->attach_state(session, NULL, getpid(), &threads, unwinder)) {
        return true;
    }
    forget_libraries(unwinder);
    return false;
}

static int
read_counts(struct dl_phdr_info *info, size_t size, void *counts)
{
    *(LoaderCounts *)counts = (LoaderCounts){info->dlpi_adds, info->dlpi_subs};
    return 1;
}

/* Returns false if the loader cannot be asked just now. */
static bool
follow_loader(Unwinder *unwinder)
{
    LoaderCounts before = unwinder->counts;
    if (!gate_enter(unwinder->gate)) {
        return false;
    }
    dl_iterate_phdr(read_counts, &unwinder->counts);
    gate_leave(unwinder->gate);
    if (unwinder->counts.unloads != before.unloads) {
        unwinder->last_unload = clock_monotonic();
    }
    if (memcmp(&before, &unwinder->counts, sizeof before) != 0) {
        forget_libraries(unwinder);
    }
    return true;
}

static CFrame
frame_at(const Unwinder *unwinder, Address pc)
{
    static const Blob nowhere = {.size = sizeof(Blob), .kind = BLOB_LIBRARY};
    const Libdw *libdw = &unwinder->libdw;
    DwflModule *module = libdw->addrmodule(unwinder->session, pc);
    void **library = NULL;
    Address start = 0, end = 0, bias = 0, interpreter = (Address)PyEval_EvalCode;
    if (module != NULL) {
        libdw->module_info(module, &library, &start, &end, NULL, NULL, NULL, NULL);
    }
    if (pc < start || pc >= end || *library == NULL) {
        return (CFrame){.library = &nowhere};
    }
    if (libdw->module_getelf(module, &bias) == NULL) {
        bias = start;
    }
    return (CFrame){.library = &((Library *)*library)->blob,
                    .address = (uint32_t)Py_MIN(pc - bias, UINT32_MAX),
                    .hidden =
                        unwinder->hide_interpreter && interpreter >= start && interpreter < end};
}

static int
add_frame(DwflFrame *state, void *argument)
{
    enum {
        GO_ON,
        STOP
    };
    Unwinder *unwinder = argument;
    Address pc;
    uint64_t sp;
    bool is_exact;
    if (unwinder->libdw.frame_reg(state, REGISTER_SP, &sp) != 0) {
        return STOP;
    }
    if (unwinder->depth > 0) {
        unwinder->frames[unwinder->depth - 1].top = sp;
    }
    if ((unwinder->depth > 0 && sp > unwinder->limit) || unwinder->depth == MOST_C_FRAMES ||
        !unwinder->libdw.frame_pc(state, &pc, &is_exact)) {
        return STOP;
    }
    /* A return address may already belong to the next function. */
    CFrame frame = frame_at(unwinder, is_exact ? pc : pc - 1);
    frame.top = sp;
    unwinder->frames[unwinder->depth++] = frame;
    return GO_ON;
}

CFrames
unwind(Unwinder *unwinder, const CStack *stack, Address limit)
{
    unwinder->stack = stack;
    unwinder->limit = limit;
    unwinder->depth = 0;
    if (!follow_loader(unwinder)) {
        return (CFrames){.put_off = true};
    }
    if (unwinder->session == NULL && !list_libraries(unwinder)) {
        return (CFrames){0};
    }
    /* After an unloading, another library may be at the addresses in an older copy. */
    if (!follow_loader(unwinder) || unwinder->session == NULL ||
        stack->time <= unwinder->last_unload) {
        return (CFrames){.put_off = true};
    }
    unwinder->libdw.getthread_frames(unwinder->session, getpid(), add_frame, unwinder);
    return (CFrames){.frames = unwinder->frames, .depth = unwinder->depth};
}

Unwinder *
unwinder_new(const Libdw *libdw, Gate *gate, bool hide_interpreter)
{
    Unwinder *unwinder = calloc(1, sizeof(Unwinder));
    if (unwinder != NULL) {
        unwinder->libdw = *libdw;
        unwinder->gate = gate;
        unwinder->hide_interpreter = hide_interpreter;
    }
    return unwinder;
}

void
unwinder_free(Unwinder *unwinder)
{
    if (unwinder != NULL) {
        forget_libraries(unwinder);
        free(unwinder);
    }
}
