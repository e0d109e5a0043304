/* The two ways to hear of calls. Each only translates the interpreter's events into events.h.
 *
 * Installing and removing hooks runs audit hooks, and so arbitrary code. Callers hold the
 * State.changing_hooks lock. */
#ifndef FASTLSPROF_HOOKS_H
#define FASTLSPROF_HOOKS_H

#include "state.h"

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

#endif
