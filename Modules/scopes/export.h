/* A frozen session as bytes, for fastlsprof._marks to shape. All numbers are 64-bit integers, and
 * each text is its size, then its bytes, padded to a multiple of eight.
 *
 * number of regions; for each: key, subtract, times left open, times closed out of order, texts
 * then, to the end, for each thread: serial, name, number of nodes; for each node, the root first:
 *     parent, region's key, calls, total time, truncated calls, truncated time
 *
 * Scopes that are open count as ending now. */
#pragma once

#include "scopes/session.h"

/* The caller frees the result, which is NULL for lack of memory. */
char *export_session(const Frozen *session, size_t *size);
