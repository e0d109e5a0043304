/* Adds C frames to a sampler's stacks, with capture.h and unwind.h. */
#pragma once

#include "compat/compat.h"

extern PyMethodDef native_functions[];
