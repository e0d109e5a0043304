/* Adding C frames to a sampler's stacks. */
#pragma once

#include "compat/compat.h"

extern PyMethodDef native_functions[];
