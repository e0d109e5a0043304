/* What sampling another process needs besides the usual. _readout/foreign.py finds the addresses.
 */
#pragma once

#include "compat/compat.h"

extern PyMethodDef remote_functions[];
