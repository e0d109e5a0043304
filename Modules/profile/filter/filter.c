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

static bool
ran_out(void)
{
    return PyErr_ExceptionMatches(PyExc_MemoryError) ||
           PyErr_ExceptionMatches(PyExc_RecursionError);
}

/* Calls a method of the filter. An exception from a signal handler belongs to the program, and is
 * left set. The filter's own, as when a test has mocked os.lstat, is reported and gives None. A
 * second call tells the two apart, because only the filter's own exception comes again. */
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
    SavedError again = error_save();
    error_restore(raised);
    if (answer != NULL) {
        Py_DECREF(answer);
        return NULL;
    }
    error_restore(again);
    if (ran_out() || !PyErr_ExceptionMatches(PyExc_Exception)) {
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

/* Caches an answer. Code is held strongly, as an entry would hold it. Other subjects must be free
 * to die, so they are held weakly, or else not cached if they could keep other objects alive. */
static void
remember(Profiler *profiler, Question question, PyObject *subject, PyObject *answer)
{
    PyObject *filter = profiler->filter;
    bool weakly = question != IS_INCLUDED && PyType_SUPPORTS_WEAKREFS(Py_TYPE(subject));
    if (question != IS_INCLUDED && !weakly && PyObject_GC_IsTracked(subject)) {
        return;
    }
    CachedAnswer swap = {.held = weakly ? PyWeakref_NewRef(subject, NULL) : Py_NewRef(subject)};
    if (swap.held == NULL) {
        PyErr_Clear();
        return;
    }
    swap.answer = Py_NewRef(answer);
    world_stop();
    Table *table = &profiler->filter_cache;
    CachedAnswer *cached = NULL;
    if (filter == profiler->filter) {
        cached = table_find(table, &question_tags[question], subject);
        cached = cached ? cached : table_add(table, &question_tags[question], subject);
    }
    if (cached != NULL) {
        CachedAnswer old = *cached;
        cached->held = swap.held;
        cached->answer = swap.answer;
        swap = old;
    }
    else if (question == IS_INCLUDED && filter == profiler->filter) {
        profiler->lost_calls = true;
    }
    world_start();
    Py_XDECREF(swap.held);
    Py_XDECREF(swap.answer);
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

Table
filter_cache_take(Profiler *profiler)
{
    Table filter_cache = profiler->filter_cache;
    table_init(&profiler->filter_cache, sizeof(CachedAnswer), HEAP_PYTHON);
    return filter_cache;
}

void
filter_cache_free(Table *filter_cache)
{
    Cursor cursor = table_cursor(filter_cache);
    for (const CachedAnswer *cached; (cached = cursor_next(&cursor));) {
        Py_DECREF(cached->held);
        Py_DECREF(cached->answer);
    }
    table_free(filter_cache);
}
