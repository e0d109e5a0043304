#include "profile/filter/filter.h"

#include "compat/frames.h"

char question_tags[QUESTIONS];

/* Extra frames for the filter, which must work in a program that is at its recursion limit. */
static const int FILTER_DEPTH = 50;

/* At shutdown the interpreter clears sys.meta_path, and then empties the filter's module. */
static bool
modules_are_going(void)
{
    return PySys_GetObject("meta_path") == Py_None;
}

/* Whether the pending exception comes from a `raise` statement, as a signal handler's does. */
static bool
was_raised_by_statement(void)
{
    SavedError error = error_save();
    const PyTracebackObject *last = (PyTracebackObject *)error.traceback;
    while (last != NULL && last->tb_next != NULL) {
        last = last->tb_next;
    }
    int opcode = last ? opcode_at(frame_object_code(last->tb_frame), last->tb_lasti) : -1;
    error_restore(error);
    return opcode == RAISE_VARARGS;
}

static bool
ran_out(void)
{
    return (PyErr_ExceptionMatches(PyExc_MemoryError) ||
            PyErr_ExceptionMatches(PyExc_RecursionError)) &&
           !was_raised_by_statement();
}

/* Calls a method of the filter. An exception from a signal handler, or one that another thread has
 * sent, belongs to the program, and is left set. The filter's own, as when a test has mocked
 * os.lstat, is reported and gives None. A second call tells the two apart, because only the
 * filter's own exception comes again. */
static PyObject *
answer_of(PyObject *filter, const char *method, PyObject *first, PyObject *second)
{
    const char *format = second ? "(OO)" : "(O)";
    PyObject *answer = PyObject_CallMethod(filter, method, format, first, second);
    if (answer != NULL || ran_out() || !PyErr_ExceptionMatches(PyExc_Exception)) {
        return answer;
    }
    SavedError raised = error_save();
    answer = PyObject_CallMethod(filter, method, format, first, second);
    bool came_again = PyErr_Occurred() == raised.type;
    SavedError again = error_save();
    error_restore(raised);
    if (answer != NULL) {
        Py_DECREF(answer);
        return NULL;
    }
    error_restore(again);
    if (!came_again) {
        return NULL;
    }
    PyErr_WriteUnraisable((PyObject *)Py_TYPE(filter));
    Py_RETURN_NONE;
}

static PyObject *
call_filter(Profiler *profiler, const char *method, PyObject *first, PyObject *second)
{
    PyObject *filter = Py_XNewRef(profiler->filter), *answer = NULL;
    if (filter != NULL && !PyErr_Occurred()) {
        allow_more_frames(FILTER_DEPTH);
        answer =
            modules_are_going() ? Py_NewRef(Py_None) : answer_of(filter, method, first, second);
        allow_more_frames(-FILTER_DEPTH);
    }
    if (filter != profiler->filter) { /* __init__ was called in the meantime */
        Py_CLEAR(answer);
    }
    Py_XDECREF(filter);
    if (ran_out()) {
        PyErr_Clear();
        profiler->lost_calls = true;
    }
    return answer;
}

/* Caches an answer, unless the cache would then keep other objects alive through its subject. */
static void
remember(Profiler *profiler, Question question, PyObject *subject, PyObject *answer)
{
    if (!PyType_SUPPORTS_WEAKREFS(Py_TYPE(subject)) && PyObject_GC_IsTracked(subject)) {
        return;
    }
    bool has_room = weak_map_add(&profiler->filter_cache, &question_tags[question], subject, answer,
                                 0, &profiler->filter, profiler->filter);
    if (!has_room && question == IS_INCLUDED) {
        profiler->lost_calls = true;
    }
}

PyObject *
filter_ask(Profiler *profiler, Question question, PyObject *subject)
{
    PyObject *answer = Py_XNewRef(filter_recall(profiler, question, subject));
    if (answer == NULL) {
        answer = call_filter(profiler, question == LABEL ? "label" : "what_it_runs", subject, NULL);
        if (answer != NULL) {
            remember(profiler, question, subject, answer);
        }
    }
    return answer;
}

PyObject *
module_name_of(const State *state, PyFrameObject *frame)
{
    PyObject *globals = PyFrame_GetGlobals(frame);
    PyObject *name = dict_item(globals, state->name_key);
    Py_DECREF(globals);
    if (name == NULL || !PyUnicode_CheckExact(name)) {
        PyErr_Clear();
        Py_XSETREF(name, Py_NewRef(Py_None));
    }
    return name;
}

/* Returns a borrowed True or False, None if the code's caller decides, or NULL on failure. */
static PyObject *
answer_for_file(Profiler *profiler, PyObject *code, PyObject *module)
{
    /* The filter is also a dict of the files that it has seen, so most code costs no call. */
    PyObject *file = ((PyCodeObject *)code)->co_filename;
    bool simple = profiler->filter != NULL && PyUnicode_CheckExact(file);
    PyObject *answer = simple ? dict_item(profiler->filter, file) : NULL;
    answer = answer ? answer : call_filter(profiler, "includes", file, module);
    PyObject *singleton = answer == NULL      ? NULL
                          : answer == Py_None ? Py_None
                          : answer == Py_True ? Py_True
                                              : Py_False;
    Py_XDECREF(answer);
    return singleton;
}

bool
filter_includes_code(Profiler *profiler, PyObject *code, PyObject *module)
{
    PyObject *answer = filter_recall(profiler, IS_INCLUDED, code);
    return (answer ? answer : answer_for_file(profiler, code, module)) == Py_True;
}

bool
filter_includes_frame(Profiler *profiler, PyFrameObject *frame)
{
    PyObject *code = frame_object_code(frame), *answer = filter_recall(profiler, IS_INCLUDED, code);
    if (likely(answer != NULL)) {
        return answer == Py_True;
    }
    PyFrameObject *caller = (PyFrameObject *)Py_NewRef(frame);
    for (answer = Py_None; answer == Py_None && caller != NULL;) {
        PyObject *module = module_name_of(profiler->state, caller);
        answer = filter_recall(profiler, IS_INCLUDED, frame_object_code(caller));
        answer = answer ? answer : answer_for_file(profiler, frame_object_code(caller), module);
        Py_DECREF(module);
        Py_SETREF(caller, answer == Py_None ? frame_caller(caller) : NULL);
    }
    Py_XDECREF(caller);
    if (answer != NULL) {
        remember(profiler, IS_INCLUDED, code, answer == Py_True ? Py_True : Py_False);
    }
    return answer == Py_True;
}
