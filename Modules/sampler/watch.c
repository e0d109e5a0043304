#include "sampler/watch.h"

#include "os/thread.h"
#include "sampler/audience.h"

enum {
    ATTEMPTS = 24,
    MOST_PUT_OFF = 200,
    MOST_OWED_UNSEEN = 10,
    ATTEMPTS_BETWEEN_PAUSES = 6,
    ROUNDS_BETWEEN_LISTINGS = 100
};

static void
drop_probe(const Watch *watch, Watched *watched)
{
    if (watch->plan.native != NULL) {
        watch->plan.native->drop_probe(watched);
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
            drop_probe(watch, &watch->threads[i]);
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
    if (watch->reader.is_own && !plan->cpu_clock && plan->native == NULL) {
        watch->gil = layout_gil(plan->interpreter);
    }
    if (plan->native != NULL && !plan->native->open(watch)) {
        watch_free(watch);
        return NULL;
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
    if (watch->c_frames != NULL) {
        watch->plan.native->close(watch);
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

/* A thread gets its own native id as it starts, which may be after its state was read. */
static bool
started_meanwhile(Watch *watch, const Watched *watched)
{
    ThreadLayout thread;
    return !watched->has_run && (!read_thread(watch, watched->state, &thread) ||
                                 thread.native_id != watched->ids.native_id);
}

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
            drop_probe(watch, watched);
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
        if ((walk->grounded || attempt == ATTEMPTS) && !started_meanwhile(watch, watched) &&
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

static Index
root_of(const Watch *watch, const Watched *watched)
{
    if (watch->plan.audience != NULL) {
        return store_root(watch->store, (ThreadIds){0});
    }
    return store_tagged_root(watch->store, watched->ids, (uint32_t)watched->label.numbers[0]);
}

Index
watch_fold_stack(const Watch *watch, const Watched *watched, const Walk *walk, CFrames c)
{
    Store *store = watch->store;
    Index node = root_of(watch, watched);
    if (walk->too_deep) {
        node = store_marker(store, node, BLOB_DEEPER_FRAMES);
    }
    while (c.depth > 0 && c.frames[c.depth - 1].top > walk_outermost_anchor(walk)) {
        c.depth--; /* what started Python */
    }
    for (size_t i = walk->depth; i-- > 0;) {
        const Place *place = &watch->places[i];
        if (walk->frames[i].anchor != 0) {
            node = fold_c_frames(store, node, &c, walk->frames[i].anchor);
        }
        if (place->started) {
            node = store_node(store, (Step){node, place->function, place->line});
        }
        if (walk->collecting && i == walk->collector_depth) {
            node = store_marker(store, node, BLOB_COLLECTION);
        }
    }
    return fold_c_frames(store, node, &c, 0);
}

/* On the CPU clock, time is owed until the thread is next found at work. Charged at once, the time
 * before a sleep would land on the sleep. Without /proc, a thread that shares our CPU is never
 * found at work, so there is a limit to what it may owe. */
static uint64_t
cpu_samples_due(const Watch *watch, Watched *watched, Ticks used, uint64_t intervals)
{
    watched->cpu_owed += used;
    uint64_t due = watched->cpu_owed / watch->plan.interval;
    if (due == 0 || (used == 0 && CPU_TIME_IS_EXACT)) {
        return 0;
    }
    Answer runnable = os_thread_is_runnable(watched->ids.native_id, watched->cpu_time);
    if (runnable == ANSWER_NO_PROC) {
        watch->store->losses.obstacles |= OBSTACLE_NO_PROC;
    }
    if (runnable == ANSWER_NO || (runnable == ANSWER_NO_PROC && due < MOST_OWED_UNSEEN)) {
        return 0;
    }
    if (runnable == ANSWER_YES && !CPU_TIME_IS_EXACT) {
        due = Py_MIN(due, intervals); /* time that is told in lumps is spread over the work ahead */
    }
    watched->cpu_owed -= due * watch->plan.interval;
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

bool
watch_take_stack(Watch *watch, Watched *watched, uint64_t samples)
{
    Outcome outcome = take_stack(watch, watched);
    if (outcome != STACK_TAKEN) {
        put_off_or_drop(watch->store, watched, outcome == STACK_UNREADABLE ? samples : 0);
    }
    watched->has_run |= outcome == STACK_TAKEN;
    return outcome == STACK_TAKEN;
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

/* Whether its stack may have changed since the last round. Brings its CPU time up to date, as far
 * as that matters. */
static bool
has_moved(const Watch *watch, Watched *watched)
{
    if (watch->sole_runner != 0 && watch->sole_runner != watched->ids.native_id &&
        watched->last_stack != NO_INDEX) {
        return false;
    }
    Ticks before = watched->cpu_time;
    if (CPU_TIME_IS_EXACT || watch->plan.cpu_clock) {
        watched->cpu_time = os_thread_cpu_time(watched->ids.native_id);
    }
    return !CPU_TIME_IS_EXACT || watched->cpu_time != before;
}

/* For a thread that has run. If it is still at work, one moment is as good as another. But we may
 * have got a CPU only because it began to wait, and one stack says little about a long stall. */
static bool
lateness_may_mislead(const Watch *watch, const Watched *watched, uint64_t intervals)
{
    if (intervals > MOST_FOR_ONE_STACK || watch->plan.cpu_clock) { /* whose samples wait for work */
        return intervals > MOST_FOR_ONE_STACK;
    }
    Answer runnable = os_thread_is_runnable(watched->ids.native_id, watched->cpu_time);
    return runnable != ANSWER_YES && runnable != ANSWER_UNKNOWN;
}

static void
sample(Watch *watch, Watched *watched, uint64_t intervals, bool on_time)
{
    Store *store = watch->store;
    const NativeOperations *native = watch->plan.native;
    Index stack_before = watched->last_stack;
    Ticks before = watched->cpu_time;
    bool moved = has_moved(watch, watched);
    Ticks now = watched->cpu_time;
    if (moved || (CPU_TIME_IS_EXACT && now == 0) || watched->look_again) {
        watched->last_stack = NO_INDEX;
    }
    uint64_t samples = intervals;
    if (watch->plan.cpu_clock) {
        /* A thread that is new to Python may have run for long before. */
        Ticks used =
            before == 0 ? Py_MIN(now, intervals * watch->plan.interval) : now - Py_MIN(before, now);
        samples = cpu_samples_due(watch, watched, used, intervals);
    }
    /* Until a thread has been seen to run Python code, its native id may be another's. */
    if (watched->last_stack == NO_INDEX && (samples > 0 || !watched->has_run)) {
        if (!watch_take_stack(watch, watched, samples)) {
            return;
        }
        samples += watched->put_off;
        watched->put_off = 0;
        if (samples > 0) {
            CFrames c = native ? native->find(watch, watched) : (CFrames){0};
            watched->last_stack = watch_fold_stack(watch, watched, &watch->walk, c);
            watched->look_again = c.put_off;
        }
    }
    if (watch->plan.audience != NULL) {
        audience_see(watch->plan.audience, watched->ids, &watched->label, watched->last_stack,
                     intervals, moved);
        return;
    }
    if (watched->last_stack == NO_INDEX) {
        store->losses.no_room += samples;
        return;
    }
    store->nodes[watched->last_stack].samples += samples;
    bool stack_changed = watched->last_stack != stack_before;
    bool has_run = moved && (stack_changed || CPU_TIME_IS_EXACT);
    if (has_run && !on_time && lateness_may_mislead(watch, watched, intervals)) {
        store->losses.late += Py_MIN(samples, intervals);
    }
}

void
watch_round(Watch *watch, uint64_t intervals, bool on_time)
{
    if (watch->target_ended) {
        return;
    }
    update_threads(watch);
    const NativeOperations *native = watch->plan.native;
    if (native != NULL) {
        native->prepare(watch);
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
            watch->plan.sample_target(watch, &watch->threads[i], intervals, on_time);
            continue;
        }
        if (native != NULL) {
            native->collect(watch, &watch->threads[i]);
        }
        sample(watch, &watch->threads[i], intervals, on_time);
    }
    if (watch->plan.audience != NULL) {
        Tools tools = {&watch->reader, &watch->walk, &watch->codes, watch->places};
        audience_end_round(watch->plan.audience, &tools, intervals);
    }
}
