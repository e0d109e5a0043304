/* The C half of Sampler. fastlsprof._sampler checks the arguments and shapes the result.
 *
 * This folder is built on Linux only, where setup.py defines HAVE_SAMPLER. */
#ifndef FASTLSPROF_SAMPLER_H
#define FASTLSPROF_SAMPLER_H

#include "../compat.h"

extern PyType_Spec sampler_spec;

#endif
