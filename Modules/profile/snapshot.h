/* recording(): a copy of every track as rows of 64-bit integers, for fastlsprof._snapshot to shape.
 *
 * entries      key, recursive calls, total time, invocations, suspended time
 * subentries   caller, callee, calls, recursive calls, inline time, total time
 * nodes        parent, function, calls, total time, truncated calls, truncated time; the root first
 * open calls   caller, callee, node, time so far, inline time so far, whether it is the outermost;
 *              stack after stack, each from its outermost call
 *
 * Functions and nodes are given by their row, or -1 for none. */
#pragma once

#include "profile/engine/state.h"

/* Returns what the function of that name in fastlsprof._snapshot makes of the copy. */
PyObject *snapshot_shape(Profiler *profiler, const char *function);
