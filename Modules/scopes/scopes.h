/* The types and functions that the scopes folder adds to the module. */
#pragma once

#include "scopes/registry.h"

typedef struct {
    PyObject_HEAD
    PyObject *name, *layer, *phase; /* owned, or NULL; a str, or its escaped bytes */
    ScopeInfo info;                 /* its strings belong to the three objects above */
} Scope;

extern PyType_Spec scope_spec;
extern PyType_Spec scoped_function_spec;
extern PyMethodDef scopes_functions[];

bool scope_check(PyObject *object);
void scope_enter(const Scope *scope);
void scope_leave(const Scope *scope);
