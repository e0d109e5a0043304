/* The Python types _core.Sampler and _core.Subscription. Lib checks their arguments and shapes
 * their results. To read this folder, go on to ticker.h, rounds.h, walk.h and store.h.
 *
 * The folder is built where setup.py defines HAVE_SAMPLER, and its linux/ on Linux only. */
#pragma once

#include "compat/compat.h"

extern PyType_Spec sampler_spec, subscription_spec;
extern PyMethodDef native_functions[], remote_functions[]; /* in linux/ */
