/* The C half of Sampler. The Python half checks the arguments and shapes the result.
 *
 * This folder is built where setup.py defines HAVE_SAMPLER, and linux/ in it on Linux only. */
#pragma once

#include "compat/compat.h"

extern PyType_Spec sampler_spec, subscription_spec;
