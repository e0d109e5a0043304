/* The C half of Sampler. The Python half checks the arguments and shapes the result.
 *
 * This folder is built on Linux only, where setup.py defines HAVE_SAMPLER. */
#pragma once

#include "compat/compat.h"

extern PyType_Spec sampler_spec, subscription_spec;
