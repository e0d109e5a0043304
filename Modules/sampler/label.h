/* Whose work a thread is doing: the value of one context variable, read from outside the thread.
 * The value is a bytes object that holds 64-bit numbers. */
#pragma once

#include "os/memory.h"

enum {
    MOST_NUMBERS = 8,
    MOST_CONTEXTS = 4
};

/* All zeros is no variable. */
typedef struct {
    Address address; /* never followed */
    uint32_t hash;
    Address sparse_node_type;
} Variable;

/* A converter for PyArg_Parse, from a ContextVar. */
int variable_from(PyObject *object, Variable *variable);

typedef struct {
    uint64_t version;
    Address contexts[MOST_CONTEXTS]; /* the current one, then those that it was entered from */
    uint64_t numbers[MOST_NUMBERS];  /* both end with zeros */
} Label;

/* A stack that is taken between these two has that label, if both return true. */
bool label_read(Label *label, const MemoryReader *reader, const Variable *variable, Address thread);
bool label_is_current(const Label *label, const MemoryReader *reader, const Variable *variable,
                      Address thread);
