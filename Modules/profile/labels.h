/* Keys and labels of builtins. */
#ifndef FASTLSPROF_LABELS_H
#define FASTLSPROF_LABELS_H

#include "../compat.h"

/* `builtin` is a C function, bound or not, or a method descriptor. */
static inline PyMethodDef *
builtin_key(PyObject *builtin)
{
    return Py_IS_TYPE(builtin, &PyMethodDescr_Type) ? ((PyMethodDescrObject *)builtin)->d_method
                                                    : ((PyCFunctionObject *)builtin)->m_ml;
}

/* The text that cProfile shows for it, found without running any of the program's code. */
PyObject *builtin_label(PyObject *builtin);

#endif
