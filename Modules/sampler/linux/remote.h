/* Samples another process. The Python side finds the addresses of its interpreter and types. */
#pragma once

#include "compat/compat.h"

extern PyMethodDef remote_functions[];
