#include "profile/engine/awaits.h"

#include <opcode.h>

/* The low bits of RESUME's argument say whether it follows a start, a yield or an await. */
enum {
    RESUME_PLACE = 3,
    AFTER_YIELD = 1,
    INSTRUCTION = 2
};

static StepKind
kind_on_entering(const unsigned char *bytecode, Py_ssize_t offset)
{
    Py_ssize_t first_resume = 0;
    while (first_resume < offset && bytecode[first_resume] != RESUME) {
        first_resume += INSTRUCTION;
    }
    return first_resume == offset ? STEP_START : STEP_RESUME;
}

/* A yielding frame stands at its yield, or on some versions at the RESUME after that. */
static StepKind
kind_on_leaving(const unsigned char *bytecode, Py_ssize_t offset, int flags)
{
    offset += bytecode[offset] == YIELD_VALUE ? INSTRUCTION : 0;
    if (bytecode[offset] != RESUME) {
        return STEP_NONE;
    }
    bool yields_value =
        (flags & CO_ASYNC_GENERATOR) && (bytecode[offset + 1] & RESUME_PLACE) == AFTER_YIELD;
    return yields_value ? STEP_YIELD : STEP_AWAIT;
}

Step
awaits_step(Profiler *profiler, PyObject *code, bool entering)
{
    int flags = PyCode_Check(code) ? ((PyCodeObject *)code)->co_flags : 0;
    if (!(flags & (CO_COROUTINE | CO_ITERABLE_COROUTINE | CO_ASYNC_GENERATOR))) {
        return (Step){0};
    }
    PyFrameObject *frame = PyEval_GetFrame();
    PyCodeObject *running = frame ? PyFrame_GetCode(frame) : NULL;
    PyObject *bytecode = running ? PyCode_GetCode(running) : NULL;
    Step step = {.run = frame};
    if (bytecode == NULL) {
        PyErr_Clear();
        profiler->lost_calls = true;
    }
    else if ((PyObject *)running == code) { /* compiled coroutines send events but have no frame */
        const unsigned char *instructions = (unsigned char *)PyBytes_AS_STRING(bytecode);
        Py_ssize_t offset = Py_MAX(PyFrame_GetLasti(frame), 0);
        step.kind = entering ? kind_on_entering(instructions, offset)
                             : kind_on_leaving(instructions, offset, flags);
    }
    Py_XDECREF(bytecode);
    Py_XDECREF(running);
    return step;
}

Ticks
awaits_now(const Profiler *profiler, Track *track)
{
    return profiler->source == SOURCE_CPU ? clock_monotonic() : tracks_now(profiler, track);
}

/* A Paused without a `what` is a suspended run whose wait is not being timed. */
static void
end_wait(const Paused *wait, Ticks now)
{
    Entry *function = wait->what;
    if (function != NULL) {
        function->suspended_time += now - wait->since;
    }
}

static bool
resume(const Profiler *profiler, Track *track, const void *run)
{
    Paused wait = paused_take(&track->suspended, run);
    if (wait.what != NULL) {
        end_wait(&wait, awaits_now(profiler, track));
    }
    return wait.key != NULL;
}

bool
awaits_resume(const Profiler *profiler, Track *track, Step step)
{
    if (step.kind == STEP_START) {
        paused_take(&track->suspended, step.run); /* a stale run whose frame had this address */
        return false;
    }
    if (resume(profiler, track, step.run)) {
        return true;
    }
    bool found = false;
    world_stop();
    for (Track *other = profiler->tracks; other != NULL && !found; other = other->next) {
        found = resume(profiler, other, step.run);
    }
    world_start();
    return found;
}

static void
add_wait(Profiler *profiler, Track *track, Paused wait)
{
    paused_take(&track->suspended, wait.key);
    if (!paused_add(&track->suspended, wait)) {
        profiler->lost_calls = true;
    }
}

void
awaits_suspend(Profiler *profiler, Track *track, Entry *function, Step step)
{
    /* A recursive coroutine suspends at every level at once, which must count as one wait. */
    bool timed = step.kind == STEP_AWAIT;
    if (timed && function->last_run != NULL && function->last_unwinding == track->unwinding) {
        add_wait(profiler, track, (Paused){.key = function->last_run});
    }
    function->last_run = step.run;
    function->last_unwinding = track->unwinding;
    Ticks now = awaits_now(profiler, track);
    add_wait(profiler, track, (Paused){step.run, timed ? function : NULL, now});
}

void
awaits_catch_up(Profiler *profiler, Track *track, Entry *function, Step step)
{
    if (resume(profiler, track, step.run) && step.kind != STEP_NONE) {
        awaits_suspend(profiler, track, function, step);
    }
}

void
awaits_move(Profiler *profiler, Track *target, Track *other)
{
    /* With an external timer, each track has a stopwatch of its own. */
    Ticks shift =
        profiler->source == SOURCE_TIMER ? target->stopwatch.now - other->stopwatch.now : 0;
    for (const Paused *wait = NULL; (wait = paused_next(&other->suspended, wait));) {
        const Entry *function = wait->what;
        Entry *counterpart = function ? track_find_entry(target, function->record.key) : NULL;
        add_wait(profiler, target, (Paused){wait->key, counterpart, wait->since + shift});
    }
    paused_clear(&other->suspended);
}

void
awaits_close(const Profiler *profiler, Track *track)
{
    Ticks now = track->suspended.count ? awaits_now(profiler, track) : 0;
    for (const Paused *wait = NULL; (wait = paused_next(&track->suspended, wait));) {
        end_wait(wait, now);
    }
    paused_clear(&track->suspended);
}

void
awaits_carry_over(Profiler *profiler, Track *target, Track *other, Ticks now)
{
    for (const Paused *wait = NULL; (wait = paused_next(&other->suspended, wait));) {
        const Entry *function = wait->what;
        end_wait(wait, now);
        Entry *same =
            function ? track_ensure_entry(target, function->record.key, function->name) : NULL;
        add_wait(profiler, target, (Paused){wait->key, same, now});
    }
    paused_clear(&other->suspended);
}
