#include "capsule.h"

#include "os/last_error.h"
#include "profile/engine/c_names.h"
#include "profile/hooks/hooks.h"
#include "scopes/session.h"

#define FASTLSPROF_DISABLE /* only its types are wanted */
#include "../Lib/fastlsprof/include/fastlsprof.h"

/* Without the GIL, Python cannot be asked which task runs, so the log keeps its last task. */
static Log *
current_log(void)
{
    if (!session_is_on() || !Py_IsInitialized()) {
        return NULL;
    }
    PyThreadState *tstate = attached_thread_state();
    return tstate ? session_task_log(tstate) : session_log();
}

/* A scope may stand between a failed call and the code that reads errno, so each keeps errno. */

static const void *
begin(const char *name, const char *layer, const char *phase, unsigned flags)
{
    LastError error = last_error_save();
    Log *log = current_log();
    ScopeKey owner = NULL;
    if (log != NULL || scopes_have_listener()) {
        ScopeInfo info = scope_info_make(name, layer, phase, flags & FASTLSPROF_SUBTRACT);
        if (log != NULL) {
            session_enter(log, &info);
        }
        scope_announce(SCOPE_ENTER, info.key, &info);
        owner = info.key;
    }
    last_error_restore(error);
    return owner;
}

static void
end(const void *owner)
{
    LastError error = last_error_save();
    scope_announce(SCOPE_LEAVE, owner, NULL);
    Log *log = current_log();
    if (log != NULL) {
        session_leave(log, owner);
    }
    last_error_restore(error);
}

static void
replace(const void *owner, const char *name, const char *layer, const char *phase, unsigned flags)
{
    LastError error = last_error_save();
    Log *log = current_log();
    if (log != NULL || scopes_have_listener()) {
        ScopeInfo next = scope_info_make(name, layer, phase, flags & FASTLSPROF_SUBTRACT);
        if (log != NULL) {
            session_switch(log, owner, &next);
        }
        scope_announce(SCOPE_SWITCH, owner, &next);
    }
    last_error_restore(error);
}

PyObject *
capsule_new(void)
{
    static const fastlsprof_api_ api = {
        .size = sizeof api,
        .version = FASTLSPROF_API_VERSION,
        .begin = begin,
        .end = end,
        .replace = replace,
        .add_library = c_names_add_library,
        .enter_function = c_calls_enter,
        .leave_function = c_calls_leave,
    };
    return PyCapsule_New((void *)&api, FASTLSPROF_CAPSULE_, NULL);
}
