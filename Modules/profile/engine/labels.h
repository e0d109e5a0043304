/* How a built-in function or method is identified, and what it is called in a profile. */
#pragma once

#include "compat/compat.h"

/* `builtin` is a C function, bound or not, or a method descriptor. */
static inline PyMethodDef *
builtin_key(PyObject *builtin)
{
    /* Programs mix the two kinds at random, so this is written to need no branch. */
    size_t offset = Py_IS_TYPE(builtin, &PyMethodDescr_Type)
                        ? offsetof(PyMethodDescrObject, d_method)
                        : offsetof(PyCFunctionObject, m_ml);
    return *(PyMethodDef **)((char *)builtin + offset);
}

/* The text that cProfile shows for a builtin, found without running any of the program's code. */
PyObject *builtin_label(PyObject *builtin);
