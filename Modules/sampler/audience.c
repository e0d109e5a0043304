#include "sampler/audience.h"

#include "sampler/suspended.h"

static const Ticks LINGER = 200000000, BETWEEN_COMPACTIONS = 100000000;

/* An owner that is neither running nor suspended so many times in a row has ended. */
enum {
    MOST_FAILURES = 8
};

static Tally *
slot_for(const Tallies *tallies, Index track, Index node)
{
    uint64_t key = (uint64_t)track << 32 | node;
    for (size_t i = (key * UINT64_C(0x9E3779B97F4A7C15)) >> 32;; i++) {
        Tally *slot = &tallies->slots[i & (tallies->size - 1)];
        if (slot->samples == 0 || (slot->track == track && slot->node == node)) {
            return slot;
        }
    }
}

static bool
grow(Tallies *tallies)
{
    size_t size = tallies->size ? 2 * tallies->size : 8;
    Tallies larger = {calloc(size, sizeof(Tally)), tallies->count, size};
    if (larger.slots == NULL) {
        return false;
    }
    for (const Tally *old = tallies->slots; tallies->size > 0; tallies->size--, old++) {
        if (old->samples != 0) {
            *slot_for(&larger, old->track, old->node) = *old;
        }
    }
    free(tallies->slots);
    *tallies = larger;
    return true;
}

static void
credit(const Audience *audience, Subscriber *subscriber, Tally tally)
{
    Tallies *tallies = &subscriber->tallies;
    if (tally.samples == 0) {
        return;
    }
    if (tally.node == NO_INDEX || (2 * tallies->count >= tallies->size && !grow(tallies))) {
        subscriber->losses.no_room += tally.samples;
        return;
    }
    Tally *slot = slot_for(tallies, tally.track, tally.node);
    if (slot->samples == 0 && tallies->count == audience->store->capacity) {
        subscriber->losses.no_room += tally.samples;
        return;
    }
    tallies->count += slot->samples == 0;
    tally.samples += slot->samples;
    *slot = tally;
}

static void
unlink_subscriber(Subscriber *subscriber)
{
    if (subscriber->link != NULL) {
        *subscriber->link = subscriber->next;
        if (subscriber->next != NULL) {
            subscriber->next->link = subscriber->link;
        }
        subscriber->link = NULL;
    }
}

static void
move_to(Subscriber **list, Subscriber *subscriber)
{
    unlink_subscriber(subscriber);
    subscriber->link = list;
    subscriber->next = *list;
    if (*list != NULL) {
        (*list)->link = &subscriber->next;
    }
    *list = subscriber;
}

void
audience_start(Audience *audience, Subscriber *subscriber, Owner owner)
{
    subscriber->owner = owner;
    subscriber->since = audience->last_used = clock_monotonic();
    subscriber->last_stack = subscriber->waiting_stack = NO_INDEX;
    subscriber->may_have_moved = true;
    subscriber->failures = 0;
    move_to(&audience->running, subscriber);
}

static Index
fold_wait(Store *store, const Place *places, size_t depth)
{
    Index node = store_root(store, (ThreadIds){0});
    for (size_t i = depth; i-- > 0;) {
        if (places[i].started) {
            node = store_node(store, (Step){node, places[i].function, places[i].line});
        }
    }
    return store_marker(store, node, BLOB_AWAIT);
}

/* To the place where it was last found waiting, or else to none in particular. */
static void
credit_wait(Audience *audience, Subscriber *subscriber)
{
    if (subscriber->waited > 0) {
        Index stack = subscriber->waiting_stack;
        stack = stack != NO_INDEX ? stack : fold_wait(audience->store, NULL, 0);
        credit(audience, subscriber, (Tally){0, stack, subscriber->waited});
        subscriber->last_stack = stack;
        subscriber->waited = 0;
    }
}

void
audience_stop(Audience *audience, Subscriber *subscriber)
{
    if (subscriber->owner.number == 0) {
        return;
    }
    credit_wait(audience, subscriber);
    audience->last_used = clock_monotonic();
    /* A round that is overdue would stand for these intervals, but comes too late. */
    Ticks unsampled = audience->last_used - Py_MAX(audience->last_round, subscriber->since);
    uint64_t overdue = unsampled / audience->interval;
    if (overdue > 1 && subscriber->last_stack != NO_INDEX) {
        credit(audience, subscriber, (Tally){0, subscriber->last_stack, overdue - 1});
        subscriber->losses.late += overdue - 1;
    }
    subscriber->owner.number = 0;
    subscriber->last_stack = subscriber->waiting_stack = NO_INDEX;
    move_to(&audience->stopped, subscriber);
}

void
audience_clear(Subscriber *subscriber)
{
    free(subscriber->tallies.slots);
    free(subscriber->children);
    subscriber->tallies = (Tallies){0};
    subscriber->children = NULL;
    subscriber->child_count = subscriber->waited = 0;
    subscriber->losses = (Losses){0};
}

void
audience_remove(Subscriber *subscriber)
{
    audience_clear(subscriber);
    unlink_subscriber(subscriber);
}

/* The last track is shared by all the children that come after it. */
static Index
track_of_child(Subscriber *subscriber, Address context, ThreadIds thread)
{
    size_t count = subscriber->child_count;
    for (size_t i = 0; i < count; i++) {
        const Child *child = &subscriber->children[i];
        bool same_task = child->context == context || thread.id != subscriber->owner.thread.id;
        if (child->thread.id == thread.id && same_task) {
            return (Index)i + 1;
        }
    }
    Child *children = count + 1 < SEPARATE_TRACKS
                          ? realloc(subscriber->children, (count + 1) * sizeof(Child))
                          : NULL;
    if (children == NULL) {
        return SEPARATE_TRACKS;
    }
    children[count] = (Child){context, thread};
    subscriber->children = children;
    return (Index)++subscriber->child_count;
}

/* A late round may stand for time from before the subscriber began. */
static uint64_t
share_of(const Audience *audience, const Subscriber *subscriber, uint64_t intervals)
{
    if (intervals == 1 || subscriber->since < audience->last_round) {
        return intervals;
    }
    return Py_MIN(intervals, 1 + (clock_monotonic() - subscriber->since) / audience->interval);
}

static bool
is_within(const Label *label, Address context)
{
    bool found = false;
    for (int i = 0; i < MOST_CONTEXTS && label->contexts[i] != 0; i++) {
        found |= label->contexts[i] == context;
    }
    return found;
}

static bool
has_number(const Label *label, uint64_t number)
{
    bool found = false;
    for (int i = 0; i < MOST_NUMBERS && label->numbers[i] != 0; i++) {
        found |= label->numbers[i] == number;
    }
    return found;
}

void
audience_see(Audience *audience, ThreadIds thread, const Label *label, Index stack,
             uint64_t intervals, bool moved)
{
    if (!moved && label->contexts[0] == 0) {
        return;
    }
    for (Subscriber *each = audience->running; each != NULL; each = each->next) {
        bool at_home = each->owner.thread.id == thread.id;
        each->may_have_moved |= at_home && moved;
        if (at_home && is_within(label, each->owner.context)) {
            credit(audience, each, (Tally){0, stack, share_of(audience, each, intervals)});
            each->seen_in = audience->round + 1;
            each->last_stack = stack;
            each->failures = 0;
        }
        else if (has_number(label, each->owner.number)) {
            Index track = track_of_child(each, label->contexts[0], thread);
            credit(audience, each, (Tally){track, stack, share_of(audience, each, intervals)});
        }
    }
}

static void
find_waiting_stack(Audience *audience, Subscriber *subscriber, const Tools *tools)
{
    const Owner *owner = &subscriber->owner;
    Walk *walk = tools->walk;
    Ticks start = clock_monotonic();
    bool walked = owner->coroutine ? walk_coroutine(walk, tools->reader, owner->coroutine)
                                   : walk_greenlet(walk, tools->reader, owner->frame_field);
    if (walked && codes_locate(tools->codes, audience->store, tools->reader, walk->frames,
                               walk->depth, tools->places)) {
        subscriber->waiting_stack = fold_wait(audience->store, tools->places, walk->depth);
        subscriber->may_have_moved = false;
        subscriber->failures = 0;
    }
    else if (++subscriber->failures >= MOST_FAILURES) {
        subscriber->waited = 0;
        subscriber->last_stack = NO_INDEX;
    }
    /* More than this is time for which the thread had no CPU. */
    audience->allowance -= (int64_t)Py_MIN(clock_monotonic() - start, MOST_ALLOWANCE / 50);
}

/* With too many to read them all, they take turns, and a stack stands for the wait since the last.
 */
static void
sample_those_who_wait(Audience *audience, const Tools *tools, uint64_t intervals)
{
    Subscriber *first_passed_over = NULL, *last = NULL;
    for (Subscriber *each = audience->running; each != NULL; last = each, each = each->next) {
        bool can_wait = each->owner.coroutine != 0 || each->owner.frame_field != 0;
        if (each->seen_in == audience->round || !can_wait) {
            continue;
        }
        each->waited += share_of(audience, each, intervals);
        if (each->may_have_moved && audience->allowance > 0) {
            find_waiting_stack(audience, each, tools);
        }
        else if (each->may_have_moved && first_passed_over == NULL) {
            first_passed_over = each;
        }
        if (!each->may_have_moved) {
            credit_wait(audience, each);
        }
    }
    if (first_passed_over != NULL && first_passed_over != audience->running) {
        *first_passed_over->link = NULL;
        last->next = audience->running;
        last->next->link = &last->next;
        first_passed_over->link = &audience->running;
        audience->running = first_passed_over;
    }
}

static bool
is_function(const Blob *blob, const PyCodeObject *code)
{
    PyObject *name = code->co_qualname;
    size_t size = (size_t)PyUnicode_GET_LENGTH(name) * PyUnicode_KIND(name);
    return blob->kind == BLOB_PYTHON && blob->first_line == (uint32_t)code->co_firstlineno &&
           blob->field_size[FIELD_QUALIFIED_NAME] == size &&
           memcmp(blob_field(blob, FIELD_QUALIFIED_NAME), PyUnicode_DATA(name), size) == 0;
}

/* Copies a stack to below a root of another store, from the function `outermost` if it has that. */
static Index
graft(Store *to, Index root, const Store *from, Index node, const PyCodeObject *outermost)
{
    Index path[MOST_FRAMES + 2]; /* with markers */
    size_t depth = 0, kept = 0;
    if (node == NO_INDEX) {
        return NO_INDEX;
    }
    for (; from->nodes[node].step.parent != NO_INDEX; node = from->nodes[node].step.parent) {
        assert(depth < Py_ARRAY_LENGTH(path));
        path[depth++] = node;
        if (outermost &&
            is_function(store_blob_at(from, from->nodes[node].step.function), outermost)) {
            kept = depth;
        }
    }
    for (size_t i = kept ? kept : depth; i-- > 0;) {
        Step step = from->nodes[path[i]].step;
        Index function = store_blob(to, store_blob_at(from, step.function));
        root = store_node(to, (Step){root, function, step.line});
    }
    return root;
}

static void
move_stacks(const Audience *audience, Subscriber *list, Store *to)
{
    const Store *from = audience->store;
    Index root = store_root(to, (ThreadIds){0});
    for (Subscriber *each = list; each != NULL; each = each->next) {
        Tallies old = each->tallies;
        each->tallies = (Tallies){0};
        for (size_t i = 0; i < old.size; i++) {
            Tally tally = old.slots[i];
            if (tally.samples != 0) {
                tally.node = graft(to, root, from, tally.node, NULL);
                credit(audience, each, tally);
            }
        }
        free(old.slots);
        each->last_stack = graft(to, root, from, each->last_stack, NULL);
        each->waiting_stack = graft(to, root, from, each->waiting_stack, NULL);
    }
}

/* Keeps only the stacks that someone still counts. That may be most of them, so it is held to a
 * small part of the time. */
static void
compact(Audience *audience)
{
    Ticks start = clock_monotonic();
    Store *store = audience->store, fresh;
    if (store_init(&fresh, store->capacity)) {
        move_stacks(audience, audience->running, &fresh);
        move_stacks(audience, audience->stopped, &fresh);
        Store old = *store;
        *store = fresh;
        store->generation = old.generation + 1;
        fresh = old;
    }
    store_free(&fresh);
    Ticks spent = clock_monotonic() - start;
    audience->until_compaction = Py_MAX(BETWEEN_COMPACTIONS, 50 * spent);
}

void
audience_end_round(Audience *audience, const Tools *tools, uint64_t intervals)
{
    const Store *store = audience->store;
    Ticks now = clock_monotonic(), elapsed = intervals * audience->interval;
    int64_t earned = (int64_t)(elapsed / ALLOWANCE_DIVISOR);
    audience->until_compaction -= Py_MIN(elapsed, audience->until_compaction);
    audience->allowance = Py_MIN(audience->allowance + earned, MOST_ALLOWANCE);
    audience->round++;
    sample_those_who_wait(audience, tools, intervals);
    audience->last_round = now;
    bool half_full =
        store->node_count > store->capacity / 2 || store->blob_bytes > store->blob_room / 2;
    if (half_full && audience->until_compaction == 0) {
        compact(audience);
    }
}

bool
audience_has_left(const Audience *audience)
{
    return audience->running == NULL && clock_monotonic() - audience->last_used > LINGER;
}

static Index
root_of_track(Store *store, const Subscriber *subscriber, Index track)
{
    if (track == SEPARATE_TRACKS) {
        return store_root(store, (ThreadIds){OTHER_TRACKS, 0});
    }
    ThreadIds thread = track ? subscriber->children[track - 1].thread : subscriber->owner.thread;
    return store_root(store, (ThreadIds){track + 1, thread.native_id});
}

StoreCopy *
audience_copy(const Audience *audience, const Subscriber *subscriber, const PyCodeObject *outermost)
{
    const Store *shared = audience->store;
    const Tallies *tallies = &subscriber->tallies;
    size_t nodes = SEPARATE_TRACKS + 1;
    for (size_t i = 0; i < tallies->size; i++) {
        Index node = tallies->slots[i].samples ? tallies->slots[i].node : NO_INDEX;
        for (; node != NO_INDEX; node = shared->nodes[node].step.parent) {
            nodes++;
        }
    }
    Store own;
    StoreCopy *copy = NULL;
    if (store_init(&own, Py_MIN(nodes, shared->capacity + SEPARATE_TRACKS + 1))) {
        own.losses = subscriber->losses;
        for (Index track = 0; track <= subscriber->child_count; track++) {
            root_of_track(&own, subscriber, track);
        }
        for (size_t i = 0; i < tallies->size; i++) {
            Tally tally = tallies->slots[i];
            if (tally.samples != 0) {
                Index node = graft(&own, root_of_track(&own, subscriber, tally.track), shared,
                                   tally.node, tally.track == 0 ? outermost : NULL);
                *(node == NO_INDEX ? &own.losses.no_room : &own.nodes[node].samples) +=
                    tally.samples;
            }
        }
        copy = store_copy(&own);
    }
    store_free(&own);
    return copy;
}
