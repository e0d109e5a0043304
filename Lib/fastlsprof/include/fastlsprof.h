/* fastlsprof for extensions and for programs that embed Python, in C99 or C++11. There is nothing
 * to link: fastlsprof.get_include() names this folder, and the manual's "C API" has the rest.
 *
 * Include this in place of Python.h, and call fastlsprof_import() once in each library.
 *
 * FASTLSPROF_DISABLE       makes all of it compile to nothing.
 * FASTLSPROF_NO_FUNCTIONS  leaves the hooks of -finstrument-functions to another tool. */
#ifndef FASTLSPROF_H
#define FASTLSPROF_H

/* Names that end in an underscore are private. */
#ifdef __GNUC__
#define FASTLSPROF_UNSEEN_ __attribute__((no_instrument_function))
#else
#define FASTLSPROF_UNSEEN_
#endif
#define FASTLSPROF_INLINE_ static inline FASTLSPROF_UNSEEN_

#if defined(__GNUC__) && defined(__linux__) && !defined(FASTLSPROF_DISABLE) && \
    !defined(FASTLSPROF_NO_FUNCTIONS)
#define FASTLSPROF_FUNCTIONS_
#endif

/* Py_INCREF and its like would each get a row, so they are exempted as they are defined. */
#if defined(FASTLSPROF_FUNCTIONS_) && !defined(Py_PYTHON_H) && !defined(inline)
#ifdef __cplusplus /* where the last two of these have other uses for the keyword */
#include <pyconfig.h>

#include <math.h>
#include <stdlib.h>
#endif
#ifdef __clang__
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wkeyword-macro"
#endif
#define inline __inline__ FASTLSPROF_UNSEEN_
#include <Python.h>
#undef inline
#ifdef __clang__
#pragma clang diagnostic pop
#endif
#else
#include <Python.h>
#endif

#include <stddef.h>

#define FASTLSPROF_API_VERSION 1
#define FASTLSPROF_CAPSULE_ "fastlsprof._core.c_api"

/* For the flags of a scope. The other bits must be zero. */
#define FASTLSPROF_SUBTRACT 1u

#ifdef __cplusplus
extern "C" {
#endif

/* An open scope. Its fields are private. */
typedef struct {
    const void *owner_; /* null unless it is being recorded */
    const char *name_, *layer_;
    unsigned flags_;
} fastlsprof_scope;

/* What the capsule holds, for the life of the process. Later versions only add to the end. */
typedef struct {
    size_t size, version;
    const void *(*begin)(const char *name, const char *layer, const char *phase, unsigned flags);
    void (*end)(const void *owner);
    void (*replace)(const void *owner, const char *name, const char *layer, const char *phase,
                    unsigned flags);
    void (*add_library)(const void *address);
    void (*enter_function)(const void *function);
    void (*leave_function)(const void *function);
} fastlsprof_api_;

#ifdef FASTLSPROF_DISABLE
#define FASTLSPROF_API_() ((const fastlsprof_api_ *)0)
#else
/* One for each library or program, however many of its files include this header. */
#if defined(__GNUC__) && !defined(_WIN32)
#define FASTLSPROF_SHARED_ __attribute__((weak, visibility("hidden")))
extern FASTLSPROF_SHARED_ const fastlsprof_api_ *fastlsprof_imported_;
FASTLSPROF_SHARED_ const fastlsprof_api_ *fastlsprof_imported_;
#define FASTLSPROF_API_() __atomic_load_n(&fastlsprof_imported_, __ATOMIC_ACQUIRE)
#define FASTLSPROF_KEEP_(api) __atomic_store_n(&fastlsprof_imported_, api, __ATOMIC_RELEASE)
#else
__declspec(selectany) const fastlsprof_api_ *volatile fastlsprof_imported_ = 0;
#define FASTLSPROF_API_() fastlsprof_imported_
#define FASTLSPROF_KEEP_(api) (fastlsprof_imported_ = (api))
#endif
#endif

/* Needs the GIL. Returns 1, or 0 if fastlsprof is absent or too old. Never raises. */
FASTLSPROF_INLINE_ int
fastlsprof_import(void)
{
#ifdef FASTLSPROF_DISABLE
    return 0;
#else
    PyObject *type, *value, *traceback, *package;
    const fastlsprof_api_ *api = NULL;
    PyErr_Fetch(&type, &value, &traceback);
    package = PyImport_ImportModule("fastlsprof");
    if (package) {
        api = (const fastlsprof_api_ *)PyCapsule_Import(FASTLSPROF_CAPSULE_, 0);
        Py_DecRef(package);
    }
    else if (PyErr_ExceptionMatches(PyExc_KeyboardInterrupt)) {
        PyErr_Clear();
        PyErr_SetInterrupt(); /* Ctrl-C is put off, not lost */
    }
    PyErr_Restore(type, value, traceback);
    if (!api || api->version < FASTLSPROF_API_VERSION || api->size < sizeof *api) {
        return 0;
    }
    if (!FASTLSPROF_API_()) { /* once for each time that this library is loaded */
        api->add_library(FASTLSPROF_CAPSULE_);
    }
    FASTLSPROF_KEEP_(api);
    return 1;
#endif
}

/* The next three work on any thread, with or without the GIL. Strings are UTF-8, or null for none.
 * `name` and `layer` must last until the scope's last switch. */

FASTLSPROF_INLINE_ fastlsprof_scope
fastlsprof_begin(const char *name, const char *layer, const char *phase, unsigned flags)
{
    const fastlsprof_api_ *api = FASTLSPROF_API_();
    fastlsprof_scope scope;
    scope.owner_ = api ? api->begin(name, layer, phase, flags) : NULL;
    scope.name_ = name;
    scope.layer_ = layer;
    scope.flags_ = flags;
    return scope;
}

/* Ends the scope's phase and begins another, at the same instant. */
FASTLSPROF_INLINE_ void
fastlsprof_switch(fastlsprof_scope *scope, const char *phase)
{
    const fastlsprof_api_ *api = FASTLSPROF_API_();
    if (api && scope->owner_) {
        api->replace(scope->owner_, scope->name_, scope->layer_, phase, scope->flags_);
    }
}

/* On the thread that began it. Does nothing the second time. */
FASTLSPROF_INLINE_ void
fastlsprof_end(fastlsprof_scope *scope)
{
    const fastlsprof_api_ *api = FASTLSPROF_API_();
    if (api && scope->owner_) {
        api->end(scope->owner_);
        scope->owner_ = NULL;
    }
}

/* What -finstrument-functions calls. Hidden, so that they serve this library alone. */
#ifdef FASTLSPROF_FUNCTIONS_
__attribute__((weak, used)) FASTLSPROF_UNSEEN_ void __cyg_profile_func_enter(void *, void *);
__attribute__((weak, used)) FASTLSPROF_UNSEEN_ void __cyg_profile_func_exit(void *, void *);

/* G++ has declared them already, and refuses the attribute that says this. */
__asm__(".hidden __cyg_profile_func_enter, __cyg_profile_func_exit");

void
__cyg_profile_func_enter(void *function, void *call_site)
{
    const fastlsprof_api_ *api = FASTLSPROF_API_();
    (void)call_site;
    if (api) {
        api->enter_function(function);
    }
}

void
__cyg_profile_func_exit(void *function, void *call_site)
{
    const fastlsprof_api_ *api = FASTLSPROF_API_();
    (void)call_site;
    if (api) {
        api->leave_function(function);
    }
}
#endif

#ifdef __cplusplus
}

/* The linker keeps one copy of a member that is not inlined. That must not be the copy of another
 * library, or of a file in which marks are disabled. */
#if defined(__GNUC__) && !defined(_WIN32)
#define FASTLSPROF_MEMBER_ __attribute__((visibility("hidden"))) FASTLSPROF_UNSEEN_
#else
#define FASTLSPROF_MEMBER_ FASTLSPROF_UNSEEN_
#endif

namespace fastlsprof {
#ifdef FASTLSPROF_DISABLE
inline namespace disabled_ {
#else
inline namespace version_1_ {
#endif

/* A scope that ends with its block. */
class scope {
  public:
    FASTLSPROF_MEMBER_ explicit scope(const char *name, const char *layer = nullptr,
                                      const char *phase = nullptr, unsigned flags = 0)
        : open_(fastlsprof_begin(name, layer, phase, flags))
    {
    }
    scope(const scope &) = delete;
    scope &operator=(const scope &) = delete;

    FASTLSPROF_MEMBER_ ~scope()
    {
        fastlsprof_end(&open_);
    }

    FASTLSPROF_MEMBER_ void
    switch_phase(const char *phase)
    {
        fastlsprof_switch(&open_, phase);
    }

  private:
    fastlsprof_scope open_;
};

} /* inline namespace */
} /* namespace fastlsprof */
#endif

#endif
