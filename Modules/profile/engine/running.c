#include "profile/engine/running.h"

static void
count_needs(const Profiler *profiler, int change)
{
    State *state = profiler->state;
    if (profiler_is_running(profiler)) {
        state->in_contexts += profiler->phase == PROFILER_IN_CONTEXTS ? change : 0;
        state->with_hook[profiler->hook] += change;
        state->with_builtins[profiler->hook] += profiler->receives_builtins ? change : 0;
        state->with_gc += profiler->options.gc ? change : 0;
        state->with_timeline += profiler->timeline != NULL ? change : 0;
    }
}

void
running_add(Profiler *profiler, ProfilerPhase phase)
{
    Profiler **link = &profiler->state->running;
    while (profiler_records_threads(*link)) {
        link = &(*link)->newer;
    }
    profiler->link = link;
    profiler->newer = *link;
    if (profiler->newer != NULL) {
        profiler->newer->link = &profiler->newer;
    }
    *link = (Profiler *)Py_NewRef(profiler);
    profiler->phase = phase;
    count_needs(profiler, +1);
}

void
running_remove(Profiler *profiler)
{
    count_needs(profiler, -1);
    profiler->phase = PROFILER_STOPPED;
    *profiler->link = profiler->newer;
    if (profiler->newer != NULL) {
        profiler->newer->link = profiler->link;
    }
    profiler->newer = NULL;
}

void
running_set_hook(Profiler *profiler, Hook hook, bool receives_builtins)
{
    count_needs(profiler, -1);
    profiler->hook = hook;
    profiler->receives_builtins = receives_builtins;
    count_needs(profiler, +1);
}
