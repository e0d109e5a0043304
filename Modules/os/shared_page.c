/* What the mmap module offers, for a moment at which nothing may be imported. */
#include "os/shared_page.h"

#ifndef MS_WINDOWS
#include <sys/mman.h>
#endif

PyObject *
shared_page(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
#ifdef MS_WINDOWS
    Py_RETURN_NONE; /* nothing forks */
#else
    enum {
        SIZE = 4096
    };
    char *page = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED) {
        return PyErr_SetFromErrno(PyExc_OSError);
    }
    return PyMemoryView_FromMemory(page, SIZE, PyBUF_WRITE);
#endif
}
