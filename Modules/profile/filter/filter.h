/* only=...: which code a profiler has chosen, and what to make of the things that such code calls.
 *
 * The judge, in fastlsprof._recorders.judge, is asked once about each, and its verdict is kept.
 * Asking runs Python code, and so signal handlers. What those raise is left set, for the hook to
 * pass on to the program. The caller must hold a reference to the profiler. */
#pragma once

#include "profile/engine/state.h"

typedef enum {
    IS_INCLUDED,  /* of a code object: True or False */
    WHAT_IT_RUNS, /* of a callable's type: the name of the attribute that a call goes on to, or
                     True if the callable may have a label, or None */
    LABEL,        /* of a class or another callable: the name of its row, or None */
    QUESTIONS
} Question;

typedef struct {
    Record record;
    PyObject *held;   /* owned: the subject, or a weak reference to it */
    PyObject *answer; /* owned */
} CachedAnswer;

extern char question_tags[QUESTIONS];

/* The answer, borrowed, if it is known. */
static inline PyObject *
filter_recall(const Profiler *profiler, Question question, PyObject *subject)
{
    const CachedAnswer *cached =
        table_find(&profiler->filter_cache, &question_tags[question], subject);
    bool holds = cached && (cached->held == subject || weak_referent(cached->held) == subject);
    return holds ? cached->answer : NULL;
}

/* A new reference to the answer about a callable or its type, or NULL. */
PyObject *filter_ask(Profiler *profiler, Question question, PyObject *subject);

/* Whether the code that a frame runs is chosen. */
bool filter_includes_frame(Profiler *profiler, PyFrameObject *frame);

/* The same by the code's file and the `__name__` of its globals, for want of a frame. */
bool filter_includes_code(Profiler *profiler, PyObject *code, PyObject *module);

/* A new reference to that `__name__`, or to None. */
PyObject *module_name_of(const State *state, PyFrameObject *frame);

/* With the world stopped, filter_cache_take leaves the profiler with none. */
Table filter_cache_take(Profiler *profiler);
void filter_cache_free(Table *filter_cache); /* may run arbitrary code */
