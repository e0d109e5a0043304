/* An extension that counts primes without the GIL, and reports each count to a Python function. */
#include <fastlsprof.h>

static int
is_prime(long number)
{
    for (long divisor = 2; divisor * divisor <= number; divisor++) {
        if (number % divisor == 0) {
            return 0;
        }
    }
    return 1;
}

static long
count_below(long limit)
{
    fastlsprof_scope scope = fastlsprof_begin("search", "kernel", NULL, 0);
    long found = 0;
    for (long number = 2; number < limit; number++) {
        found += is_prime(number);
    }
    fastlsprof_end(&scope);
    return found;
}

static PyObject *
primes_count(PyObject *Py_UNUSED(module), PyObject *args)
{
    long limit;
    PyObject *report;
    if (!PyArg_ParseTuple(args, "lO", &limit, &report)) {
        return NULL;
    }
    fastlsprof_scope scope = fastlsprof_begin("count", "binding", "compute", 0);
    PyThreadState *thread = PyEval_SaveThread();
    long found = count_below(limit);
    PyEval_RestoreThread(thread);

    fastlsprof_switch(&scope, "report");
    PyObject *result = PyObject_CallFunction(report, "l", found);
    fastlsprof_end(&scope);
    if (result == NULL) {
        return NULL;
    }
    Py_DECREF(result);
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {{"count", primes_count, METH_VARARGS, NULL}, {NULL, NULL, 0, NULL}};
static PyModuleDef_Slot slots[] = {
#ifdef Py_GIL_DISABLED
    {Py_mod_gil, Py_MOD_GIL_NOT_USED},
#endif
    {0, NULL},
};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "primes", .m_methods = methods,
                                 .m_slots = slots};

PyMODINIT_FUNC
PyInit_primes(void)
{
    fastlsprof_import();
    return PyModuleDef_Init(&definition);
}
