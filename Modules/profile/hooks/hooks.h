/* The three ways to hear of calls. Each only translates the interpreter's events into events.h.
 *
 * Installing and removing hooks runs audit hooks, and so arbitrary code. Callers hold the
 * State.changing_hooks lock. */
#pragma once

#include "profile/engine/state.h"

/* sys.monitoring: one set of callbacks for the interpreter, shared by all profilers. */

int monitoring_init(State *state);

/* 1: events flow. 0: this version has no sys.monitoring, or another tool holds the id. -1: error.
 */
int monitoring_install(State *state, bool builtins);

/* Gives up the events, and the id, that no running profiler needs. */
int monitoring_trim(State *state);

/* sys.setprofile: one hook for each thread. */

/* Hooks the calling thread, and with `all_threads`, those that the threading module starts later.
 */
int setprofile_install(Profiler *profiler, bool all_threads);

/* Hooks the threads that exist. Comes after the profiler has started, or they would unhook at once.
 */
void setprofile_spread(Profiler *profiler);

/* Removes the hook from the calling thread, and from new threads, unless a running profiler needs
 * it. Other threads remove theirs at their next event. */
int setprofile_trim(Thread *thread);

/* A profiler called as a Python profile function: by a new thread, or by a program that puts back
 * what sys.getprofile() gave it. */
PyObject *setprofile_call(PyObject *profiler, PyObject *args, PyObject *kwargs);

/* The frame evaluator (PEP 523): one for the interpreter, on 3.11, for Python calls only. None of
 * these runs any code, so they need no lock. */
#if HAVE_FRAME_HOOK

/* Whether it would now record the calling thread just as setprofile would. */
bool frames_can_serve(const State *state, const Options *options);
void frames_install(Thread *thread);

/* Removes it, unless a running profiler needs it. */
void frames_trim(State *state);

/* Moves all its profilers to setprofile, with their open calls. */
void frames_hand_over(State *state);

/* Hands over if another tool has taken its place. */
void frames_check(State *state);

/* A finalizer can cause a hand-over between the start of a frame and setprofile's call event.
 * Returns whether this is such an event, for a call that has been entered already. */
bool frames_repeat_call(Thread *thread, PyObject *code);

/* Gives the setprofile hook to a thread that has no profile function. */
void setprofile_adopt(PyThreadState *tstate, Profiler *profiler);

#else
#define frames_can_serve(state, options) false
#define frames_install(thread) ((void)0)
#define frames_trim(state) ((void)0)
#define frames_hand_over(state) ((void)0)
#define frames_check(state) ((void)0)
#define frames_repeat_call(thread, code) false
#endif
