/* Loops over whole columns, for the model and its files. _core.pyi says what each does. */
#pragma once

#include "compat/compat.h"

extern PyMethodDef arithmetic_functions[];
