/* only=...: the filter between a hook and events.h.
 *
 * Chosen code is recorded as in a full profile. Other code gets a row only where chosen code calls
 * or resumes it, and that row holds all that runs below it, apart from more chosen code.
 *
 * Like choice.h, these may leave an exception set that a signal handler has raised. `frame` is the
 * one that runs the code, or NULL for the current one, which is then made only if it is needed. */
#pragma once

#include "profile/engine/events.h"

/* The profiler, borrowed, that takes this thread's events from the hook, if it has a choice. */
Profiler *filtered_profiler(State *state, Hook hook);

bool filtered_includes(State *state, Hook hook, PyObject *code, PyFrameObject *frame);

/* `may_get_row` is for code that is not chosen: whether the hook will hear of the frame's end. */
void filtered_enter(State *state, Hook hook, PyObject *code, PyFrameObject *frame,
                    bool may_get_row);

/* Returns whether that ended the row of code that is not chosen. */
bool filtered_leave(State *state, Hook hook, PyObject *code, PyFrameObject *frame, bool raised);

/* For a hook that may not have heard of the current frame's start. */
void filtered_catch_up(State *state, Hook hook, PyObject *code);

/* A row for a call that has no frame, which only the same callable ends. */
void filtered_enter_opaque(State *state, Hook hook, PyObject *name, const void *token);
void filtered_leave_opaque(State *state, Hook hook, PyObject *callable);
