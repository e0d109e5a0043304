#include "sampler/watch.h"

#include "os/linux/thread.h"
#include "sampler/audience.h"
#include "sampler/codes.h"
#include "sampler/unwind.h"

enum {
    ATTEMPTS = 24,
    MOST_PUT_OFF = 200,
    MOST_OWED_UNSEEN = 10,
    MOST_FOR_ONE_STACK = 10,
    ATTEMPTS_BETWEEN_PAUSES = 6,
    ROUNDS_BETWEEN_MOVES = 32,
    ROUNDS_BETWEEN_LISTINGS = 100
};

typedef struct {
    Address state; /* its PyThreadState */
    ThreadIds ids;
    Ticks cpu_time;   /* as of the last round; 0 before the first */
    Ticks cpu_owed;   /* CPU time for which no sample has been taken yet */
    Index last_stack; /* NO_INDEX if it may have moved on */
    uint64_t put_off; /* samples for which no stack could be read yet */
    Label label;      /* of the last stack */
    unsigned rounds;  /* of another process's thread */
    bool has_run;
    bool look_again; /* even if it has not moved */
    Probe *probe;    /* NULL until C frames are wanted of it */
} Watched;

struct Watch {
    Plan plan;
    Store *store;
    MemoryReader reader;
    uint64_t generation; /* of the store */

    Watched *threads; /* newest first, as the interpreter lists them */
    size_t thread_count;
    uint64_t next_thread_id; /* when they were listed */
    int rounds_until_listing;
    bool target_ended;  /* so its pid may be another's */
    bool forked_from_c; /* so the interpreter still lists the threads of the parent */

    GilLayout gil; /* all zeros if it cannot tell which threads have moved */
    Address gil_holder;
    unsigned long gil_switches;
    unsigned long sole_runner; /* see find_sole_runner */

    Walk walk;
    Place places[MOST_FRAMES];
    Codes codes;

    Unwinder *unwinder; /* NULL without C frames */
    bool may_signal;
    CStack waiting_stack;
};

static void
drop_probe(Watched *watched)
{
    probe_free(watched->probe);
    watched->probe = NULL;
}

static void
drop_probes(Watch *watch)
{
    for (size_t i = 0; i < watch->thread_count; i++) {
        drop_probe(&watch->threads[i]);
    }
}

static bool
read_thread(Watch *watch, Address address, ThreadLayout *thread)
{
    PyThreadState copy;
    if (!memory_read(&watch->reader, &copy, address, sizeof copy)) {
        return false;
    }
    *thread = layout_thread(&copy, address);
    if (thread->interpreter != (Address)watch->plan.interpreter) {
        return false;
    }
    unsigned long pid = (unsigned long)watch->reader.pid;
    if (watch->plan.target.pid == 0 && thread->handle != 0 &&
        thread->handle == watch->plan.leader && thread->native_id != pid) {
        thread->native_id = pid;
        watch->forked_from_c = true;
    }
    return true;
}

/* It starts by owing a random part of an interval, so that short lives are not all rounded down. */
static Watched
new_watched(const Watch *watch, Address state, const ThreadLayout *thread)
{
    uint64_t random = (clock_monotonic() * UINT64_C(0x9E3779B97F4A7C15)) >> 16;
    return (Watched){state,
                     {thread->id, thread->native_id},
                     .cpu_owed = random % watch->plan.interval,
                     .last_stack = NO_INDEX};
}

/* Takes no lock, and so fails if a thread ends just as it gets there. Ids fall along the list. */
static bool
list_threads(Watch *watch, Address address)
{
    Watched *threads = NULL;
    size_t count = 0, room = 0, old = 0;
    ThreadLayout thread = {.id = UINT64_MAX};
    for (; address != 0; address = thread.next) {
        if (count == room) {
            room = 2 * room + 8;
            Watched *larger = realloc(threads, room * sizeof(Watched));
            if (larger == NULL) {
                break;
            }
            threads = larger;
        }
        uint64_t newer_id = thread.id;
        if (!read_thread(watch, address, &thread) || thread.id >= newer_id) {
            break;
        }
        while (old < watch->thread_count && watch->threads[old].ids.id > thread.id) {
            old++;
        }
        if (old < watch->thread_count && watch->threads[old].ids.id == thread.id) {
            threads[count++] = watch->threads[old];
        }
        else if (watch->plan.only_thread == 0 || watch->plan.only_thread == thread.id) {
            threads[count++] = new_watched(watch, address, &thread);
        }
    }
    if (address != 0) {
        free(threads);
        return false;
    }
    for (size_t i = 0, kept = 0; i < watch->thread_count; i++) {
        while (kept < count && threads[kept].ids.id > watch->threads[i].ids.id) {
            kept++;
        }
        if (kept == count || threads[kept].ids.id != watch->threads[i].ids.id) {
            drop_probe(&watch->threads[i]);
        }
    }
    free(watch->threads);
    watch->threads = threads;
    watch->thread_count = count;
    return true;
}

static void
update_threads(Watch *watch)
{
    InterpreterLayout interpreter = layout_interpreter(watch->plan.interpreter);
    uint64_t next_id;
    Address first;
    Piece pieces[] = {
        {&next_id, interpreter.next_thread_id, sizeof next_id},
        {&first, interpreter.first_thread, sizeof first},
    };
    if (!memory_read_all(&watch->reader, pieces, Py_ARRAY_LENGTH(pieces))) {
        watch->target_ended = watch->plan.target.pid != 0 && errno == ESRCH;
        return;
    }
    /* A thread gets its id a moment before its place in the list, so look in the next round too. */
    bool changed = next_id != watch->next_thread_id;
    if ((changed || --watch->rounds_until_listing <= 0) && list_threads(watch, first)) {
        watch->next_thread_id = next_id;
        watch->rounds_until_listing = changed ? 1 : ROUNDS_BETWEEN_LISTINGS;
    }
}

Watch *
watch_new(const Plan *plan, Store *store)
{
    Watch *watch = calloc(1, sizeof(Watch));
    if (watch == NULL || !memory_open(&watch->reader, plan->target, plan->filtered)) {
        free(watch);
        return NULL;
    }
    watch->plan = *plan;
    watch->store = store;
    watch->walk.collector = plan->target.pid == 0 ? plan->collector : NULL;
    /* Without the GIL a thread still uses the CPU, and changes its C frames. */
    if (watch->reader.is_own && !plan->cpu_clock && plan->native == NATIVE_NONE) {
        watch->gil = layout_gil(plan->interpreter);
    }
    if (plan->native != NATIVE_NONE) {
        watch->unwinder = unwinder_new(&plan->libdw, &watch->reader, plan->native != NATIVE_ALL);
        if (watch->unwinder == NULL) {
            watch_free(watch);
            return NULL;
        }
        watch->walk.wants_anchors = true;
        watch->may_signal = watch->reader.file < 0; /* the handler cannot use this thread's files */
        capture_install();
    }
    update_threads(watch);
    for (size_t i = 0; i < watch->thread_count; i++) {
        watch->threads[i].cpu_time = os_thread_cpu_time(watch->threads[i].ids.native_id);
    }
    return watch;
}

void
watch_free(Watch *watch)
{
    if (watch->unwinder != NULL) {
        drop_probes(watch);
        capture_uninstall();
        unwinder_free(watch->unwinder);
    }
    memory_close(&watch->reader);
    free(watch->threads);
    free(watch);
}

typedef enum {
    STACK_TAKEN,
    STACK_EMPTY,
    STACK_UNREADABLE
} Outcome;

/* Leaves the stack in `walk` and `places`. */
static Outcome
take_stack(Watch *watch, Watched *watched)
{
    Walk *walk = &watch->walk;
    for (int attempt = 1; attempt <= ATTEMPTS; attempt++) {
        if (attempt % ATTEMPTS_BETWEEN_PAUSES == 0) {
            clock_pause(); /* we may have taken its CPU just as it was between two frames */
        }
        ThreadLayout thread;
        if (!read_thread(watch, watched->state, &thread) || thread.id != watched->ids.id) {
            watch->rounds_until_listing = 0;
            return STACK_EMPTY;
        }
        if (thread.native_id != watched->ids.native_id) { /* it was listed before it started */
            drop_probe(watched);
            *watched = new_watched(watch, watched->state, &thread);
        }
        if (watch->forked_from_c && os_thread_cpu_time(thread.native_id) == 0) {
            return STACK_EMPTY;
        }
        const Variable *variable = watch->plan.variable;
        if (!label_read(&watched->label, &watch->reader, variable, watched->state) ||
            !walk_stack(walk, &watch->reader, &thread) ||
            !label_is_current(&watched->label, &watch->reader, variable, watched->state)) {
            continue;
        }
        /* The first frame can stay out of the chain for long, as when its end runs a finalizer. */
        if (walk->depth == 0 && walk->grounded) {
            return STACK_EMPTY;
        }
        if ((walk->grounded || attempt == ATTEMPTS) &&
            codes_locate(&watch->codes, watch->store, &watch->reader, walk->frames, walk->depth,
                         watch->places)) {
            return walk->depth ? STACK_TAKEN : STACK_EMPTY;
        }
    }
    /* What is left of a thread that has ended makes no sense either. */
    watch->rounds_until_listing = 0;
    bool alive = watch->plan.target.pid != 0 || os_thread_cpu_time(watched->ids.native_id) != 0;
    return alive ? STACK_UNREADABLE : STACK_EMPTY;
}

/* Adds the outermost of the C frames, as far as they lie above an address on the stack. */
static Index
fold_c_frames(Store *store, Index node, CFrames *c, Address above)
{
    for (; c->depth > 0 && c->frames[c->depth - 1].top > above; c->depth--) {
        const CFrame *frame = &c->frames[c->depth - 1];
        if (!frame->hidden) {
            Index library = store_blob(store, frame->library);
            node = store_node(store, (Step){node, library, frame->address});
        }
    }
    return node;
}

/* Adds a frame that is no function's. */
static Index
fold_marker(Store *store, Index node, BlobKind kind)
{
    Index marker = store_blob(store, &(Blob){.size = sizeof(Blob), .kind = kind});
    return store_node(store, (Step){node, marker, 0});
}

static Index
root_of(const Watch *watch, const Watched *watched)
{
    if (watch->plan.audience != NULL) {
        return store_root(watch->store, (ThreadIds){0});
    }
    return store_tagged_root(watch->store, watched->ids, (uint32_t)watched->label.numbers[0]);
}

/* Puts a stack into the store, with its C frames among its Python frames. `places` are those of the
 * walk's frames. Returns the innermost node, or NO_INDEX if full. */
static Index
fold_stack(Store *store, Index node, const Walk *walk, const Place *places, CFrames c)
{
    if (walk->too_deep) {
        node = fold_marker(store, node, BLOB_DEEPER_FRAMES);
    }
    while (c.depth > 0 && c.frames[c.depth - 1].top > walk_outermost_anchor(walk)) {
        c.depth--; /* what started Python */
    }
    for (size_t i = walk->depth; i-- > 0;) {
        const Place *place = &places[i];
        if (walk->frames[i].anchor != 0) {
            node = fold_c_frames(store, node, &c, walk->frames[i].anchor);
        }
        if (place->started) {
            node = store_node(store, (Step){node, place->function, place->line});
        }
        if (walk->collecting && i == walk->collector_depth) {
            node = fold_marker(store, node, BLOB_COLLECTION);
        }
    }
    return fold_c_frames(store, node, &c, 0);
}

/* The C frames under the stack just taken, if the thread has been waiting since before that. */
static CFrames
c_frames_if_waiting(Watch *watch, const Watched *watched)
{
    CStack *stack = &watch->waiting_stack;
    if (watch->unwinder == NULL || watch->plan.cpu_clock) {
        return (CFrames){0};
    }
    Answer waiting = os_thread_is_waiting(watched->ids.native_id, &stack->registers[REGISTER_SP],
                                          &stack->registers[REGISTER_PC]);
    if (waiting == ANSWER_DENIED) {
        watch->store->losses.obstacles |= OBSTACLE_NOT_DUMPABLE;
    }
    if (waiting != ANSWER_YES) {
        return (CFrames){0};
    }
    capture_stack(stack, &watch->reader, &watch->walk);
    if (os_thread_cpu_time(watched->ids.native_id) != watched->cpu_time) {
        return (CFrames){0};
    }
    return unwind(watch->unwinder, stack, walk_outermost_anchor(&watch->walk));
}

static void
collect_capture(Watch *watch, const Watched *watched)
{
    const Capture *capture = probe_collect(watched->probe);
    if (capture == NULL) {
        return;
    }
    const Walk *walk = &capture->walk;
    if (!codes_locate(&watch->codes, watch->store, &watch->reader, walk->frames, walk->depth,
                      watch->places)) {
        return;
    }
    CFrames c = unwind(watch->unwinder, &capture->stack, walk_outermost_anchor(walk));
    Index node = c.depth > 0
                     ? fold_stack(watch->store, root_of(watch, watched), walk, watch->places, c)
                     : NO_INDEX;
    if (node != NO_INDEX && watch->store->nodes[node].captures < UINT32_MAX) {
        watch->store->nodes[node].captures++;
    }
}

static void
request_capture(Watch *watch, Watched *watched)
{
    if (watched->probe == NULL) {
        watched->probe =
            probe_new(&watch->reader, watch->plan.collector, watched->state, watched->ids);
    }
    if (watched->probe != NULL) {
        probe_request(watched->probe);
    }
}

/* On the CPU clock, time is owed until the thread is next found at work. Charged at once, the time
 * before a sleep would land on the sleep. Without /proc, a thread that shares our CPU is never
 * found at work, so there is a limit to what it may owe. */
static uint64_t
cpu_samples_due(const Watch *watch, Watched *watched, Ticks used)
{
    watched->cpu_owed += used;
    uint64_t due = watched->cpu_owed / watch->plan.interval;
    if (due == 0 || used == 0) {
        return 0;
    }
    Answer runnable = os_thread_is_runnable(watched->ids.native_id, watched->cpu_time);
    if (runnable == ANSWER_NO_PROC) {
        watch->store->losses.obstacles |= OBSTACLE_NO_PROC;
    }
    if (runnable == ANSWER_NO || (runnable == ANSWER_NO_PROC && due < MOST_OWED_UNSEEN)) {
        return 0;
    }
    watched->cpu_owed %= watch->plan.interval;
    return due;
}

/* A thread that lost its CPU between two frames stays unreadable until it gets one again. Its
 * samples then go to the stack that it has a moment later. */
static void
put_off_or_drop(Store *store, Watched *watched, uint64_t samples)
{
    watched->put_off += samples;
    if (watched->put_off > MOST_PUT_OFF) {
        store->losses.unreadable += watched->put_off;
        watched->put_off = 0;
    }
}

/* The native id of the only thread that can have run Python code since the last round, or 0. */
static unsigned long
find_sole_runner(Watch *watch)
{
    Address holder = watch->gil_holder;
    unsigned long switches = watch->gil_switches;
    Piece pieces[] = {
        {&watch->gil_holder, watch->gil.holder, sizeof holder},
        {&watch->gil_switches, watch->gil.switches, sizeof switches},
    };
    if (watch->gil.holder == 0 ||
        !memory_read_all(&watch->reader, pieces, Py_ARRAY_LENGTH(pieces)) ||
        holder != watch->gil_holder || switches != watch->gil_switches) {
        return 0;
    }
    for (size_t i = watch->thread_count; i-- > 0;) {
        if (watch->threads[i].state == holder) {
            return watch->threads[i].ids.native_id;
        }
    }
    return 0;
}

/* As far as it matters: that of a thread whose stack cannot have changed is not asked for. */
static Ticks
cpu_time_of(const Watch *watch, const Watched *watched)
{
    bool still = watch->sole_runner != 0 && watch->sole_runner != watched->ids.native_id &&
                 watched->last_stack != NO_INDEX;
    return still ? watched->cpu_time : os_thread_cpu_time(watched->ids.native_id);
}

/* For a thread that has run. If it is still at work, one moment is as good as another. But we may
 * have got a CPU only because it began to wait, and one stack says little about a long stall. */
static bool
lateness_may_mislead(const Watch *watch, const Watched *watched, uint64_t intervals)
{
    if (intervals > MOST_FOR_ONE_STACK || watch->plan.cpu_clock) { /* whose samples wait for work */
        return intervals > MOST_FOR_ONE_STACK;
    }
    unsigned long id = watched->ids.native_id;
    return watch->reader.is_own ? os_thread_is_runnable(id, watched->cpu_time) != ANSWER_YES
                                : !os_foreign_thread_is_runnable(watch->reader.pid, id);
}

static void
sample(Watch *watch, Watched *watched, uint64_t intervals, bool on_time)
{
    Store *store = watch->store;
    Ticks before = watched->cpu_time;
    Ticks now = watched->cpu_time = cpu_time_of(watch, watched);
    if (now != before || now == 0 || watched->look_again) { /* else it is where it was */
        watched->last_stack = NO_INDEX;
    }
    uint64_t samples = intervals;
    if (watch->plan.cpu_clock) {
        /* A thread that is new to Python may have run for long before. */
        Ticks used =
            before == 0 ? Py_MIN(now, intervals * watch->plan.interval) : now - Py_MIN(before, now);
        samples = cpu_samples_due(watch, watched, used);
    }
    /* Until a thread has been seen to run Python code, its native id may be another's. */
    if (watched->last_stack == NO_INDEX && (samples > 0 || !watched->has_run)) {
        Outcome outcome = take_stack(watch, watched);
        if (outcome != STACK_TAKEN) {
            put_off_or_drop(store, watched, outcome == STACK_UNREADABLE ? samples : 0);
            return;
        }
        watched->has_run = true;
        samples += watched->put_off;
        watched->put_off = 0;
        if (samples > 0) {
            CFrames c = c_frames_if_waiting(watch, watched);
            watched->last_stack =
                fold_stack(store, root_of(watch, watched), &watch->walk, watch->places, c);
            watched->look_again = c.put_off;
            if (watch->may_signal && (c.depth == 0 || watched->probe != NULL)) {
                request_capture(watch, watched);
            }
        }
    }
    if (watch->plan.audience != NULL) {
        audience_see(watch->plan.audience, watched->ids, &watched->label, watched->last_stack,
                     intervals, now != before);
        return;
    }
    if (watched->last_stack == NO_INDEX) {
        store->losses.no_room += samples;
        return;
    }
    store->nodes[watched->last_stack].samples += samples;
    if (now != before && !on_time && lateness_may_mislead(watch, watched, intervals)) {
        store->losses.late += Py_MIN(samples, intervals);
    }
}

static uint64_t
remote_cpu_samples_due(const Watch *watch, Watched *watched)
{
    int pid = watch->plan.target.pid;
    Ticks before = watched->cpu_time;
    unsigned long id = watched->ids.native_id;
    Ticks now = os_foreign_thread_cpu_time(pid, id);
    if (now == 0 && watched->ids.id == 1) { /* a fork from C leaves the main thread its old id */
        id = (unsigned long)pid;
        now = os_foreign_thread_cpu_time(pid, id);
    }
    watched->cpu_time = now;
    watched->cpu_owed += before != 0 && now > before ? now - before : 0;
    uint64_t due = watched->cpu_owed / watch->plan.interval;
    if (due == 0 || !os_foreign_thread_is_runnable(pid, id)) {
        return 0;
    }
    watched->cpu_owed %= watch->plan.interval;
    return due;
}

/* Linux has no exact CPU clock for the threads of another process, so none is known to be idle. */
static void
sample_remote(Watch *watch, Watched *watched, uint64_t intervals, bool on_time)
{
    Store *store = watch->store;
    if (++watched->rounds % ROUNDS_BETWEEN_MOVES == 2 && !watch->plan.filtered) { /* not a dump */
        os_make_way_for(watch->plan.target.pid, watched->ids.native_id);
    }
    uint64_t samples = watch->plan.cpu_clock ? remote_cpu_samples_due(watch, watched) : intervals;
    Outcome outcome = samples > 0 ? take_stack(watch, watched) : STACK_EMPTY;
    if (outcome != STACK_TAKEN) {
        put_off_or_drop(store, watched, outcome == STACK_UNREADABLE ? samples : 0);
        return;
    }
    Index node =
        fold_stack(store, root_of(watch, watched), &watch->walk, watch->places, (CFrames){0});
    *(node == NO_INDEX ? &store->losses.no_room : &store->nodes[node].samples) +=
        samples + watched->put_off;
    if (node != watched->last_stack && !on_time &&
        lateness_may_mislead(watch, watched, intervals)) {
        store->losses.late += samples;
    }
    watched->put_off = 0;
    watched->last_stack = node;
}

static void
prepare_for_c_frames(Watch *watch)
{
    unsigned *obstacles = &watch->store->losses.obstacles;
    if (watch->may_signal && !capture_is_installed()) {
        watch->may_signal = false;
        drop_probes(watch);
    }
    if (!watch->may_signal) {
        *obstacles |= watch->reader.file < 0 ? OBSTACLE_SIGNAL_TAKEN : OBSTACLE_FILTER;
    }
    if (!unwinder_prepare(watch->unwinder) && !os_has_proc()) {
        *obstacles |= OBSTACLE_NO_PROC;
    }
}

void
watch_round(Watch *watch, uint64_t intervals, bool on_time)
{
    if (watch->target_ended) {
        return;
    }
    update_threads(watch);
    if (watch->unwinder != NULL) {
        prepare_for_c_frames(watch);
    }
    watch->sole_runner = find_sole_runner(watch);
    bool cleared = watch->generation != watch->store->generation;
    watch->generation = watch->store->generation;
    for (size_t i = 0; i < watch->thread_count; i++) {
        if (cleared) {
            watch->threads[i].last_stack = NO_INDEX;
            watch->threads[i].put_off = 0;
        }
        if (watch->plan.target.pid != 0) {
            sample_remote(watch, &watch->threads[i], intervals, on_time);
            continue;
        }
        collect_capture(watch, &watch->threads[i]);
        sample(watch, &watch->threads[i], intervals, on_time);
    }
    if (watch->plan.audience != NULL) {
        Tools tools = {&watch->reader, &watch->walk, &watch->codes, watch->places};
        audience_end_round(watch->plan.audience, &tools, intervals);
    }
}
