/* The table that pstats reads, written straight from columns in the form that marshal gives it.
 *
 * It maps a label to (primitive calls, calls, self time, total time, callers). Callers map a label
 * to (calls, primitive calls, self time, total time): there the counts are the other way round. */
#pragma once

#include "compat/compat.h"

PyObject *pstats_marshal(PyObject *module, PyObject *args);
