#include "profile/engine/choice.h"

#include "compat/frames.h"

char question_tags[QUESTIONS];

/* The judge must work in a program that is at its recursion limit. */
static const int JUDGES_DEPTH = 50;

/* An interpreter that shuts down takes this away first, and then empties the judge's module. */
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

/* A signal handler's exception is the program's. The judge's own is not, as when a test has put a
 * mock in the place of os.lstat: that is the one that comes again. None is an answer to anything.
 */
static PyObject *
answer_of(PyObject *judge, const char *method, PyObject *first, PyObject *second)
{
    const char *format = second ? "(OO)" : "(O)";
    PyObject *answer = PyObject_CallMethod(judge, method, format, first, second);
    if (answer != NULL || ran_out() || !PyErr_ExceptionMatches(PyExc_Exception)) {
        return answer;
    }
    SavedError raised = error_save();
    answer = PyObject_CallMethod(judge, method, format, first, second);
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
    PyErr_WriteUnraisable((PyObject *)Py_TYPE(judge));
    Py_RETURN_NONE;
}

static PyObject *
call_judge(Profiler *profiler, const char *method, PyObject *first, PyObject *second)
{
    PyObject *judge = Py_XNewRef(profiler->judge), *answer = NULL;
    if (judge != NULL && !PyErr_Occurred()) {
        allow_more_frames(JUDGES_DEPTH);
        answer = modules_are_going() ? Py_NewRef(Py_None) : answer_of(judge, method, first, second);
        allow_more_frames(-JUDGES_DEPTH);
    }
    if (judge != profiler->judge) { /* __init__ was called in the meantime */
        Py_CLEAR(answer);
    }
    Py_XDECREF(judge);
    if (ran_out()) {
        PyErr_Clear();
        profiler->lost_calls = true;
    }
    return answer;
}

/* Code is held as an entry would hold it. Classes and closures are left free to die, and so is what
 * could keep the program's objects alive: without a weak reference, it is asked about each time. */
static void
remember(Profiler *profiler, Question question, PyObject *subject, PyObject *answer)
{
    PyObject *judge = profiler->judge;
    bool weakly = question != IS_CHOSEN && PyType_SUPPORTS_WEAKREFS(Py_TYPE(subject));
    if (question != IS_CHOSEN && !weakly && PyObject_GC_IsTracked(subject)) {
        return;
    }
    Verdict swap = {.held = weakly ? PyWeakref_NewRef(subject, NULL) : Py_NewRef(subject)};
    if (swap.held == NULL) {
        PyErr_Clear();
        return;
    }
    swap.answer = Py_NewRef(answer);
    world_stop();
    Table *table = &profiler->verdicts;
    Verdict *verdict = NULL;
    if (judge == profiler->judge) {
        verdict = table_find(table, &question_tags[question], subject);
        verdict = verdict ? verdict : table_add(table, &question_tags[question], subject);
    }
    if (verdict != NULL) {
        Verdict old = *verdict;
        verdict->held = swap.held;
        verdict->answer = swap.answer;
        swap = old;
    }
    else if (question == IS_CHOSEN && judge == profiler->judge) {
        profiler->lost_calls = true;
    }
    world_start();
    Py_XDECREF(swap.held);
    Py_XDECREF(swap.answer);
}

PyObject *
choice_ask(Profiler *profiler, Question question, PyObject *subject)
{
    PyObject *answer = Py_XNewRef(choice_recall(profiler, question, subject));
    if (answer == NULL) {
        answer = call_judge(profiler, question == LABEL ? "label" : "what_it_runs", subject, NULL);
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

/* True, False, None for code that is on the side of its caller, or NULL. None of them is owned. */
static PyObject *
verdict_on_file(Profiler *profiler, PyObject *code, PyObject *module)
{
    /* The judge is a dict of the files that it has judged, so most code costs no call. */
    PyObject *file = ((PyCodeObject *)code)->co_filename;
    bool simple = profiler->judge != NULL && PyUnicode_CheckExact(file);
    PyObject *answer = simple ? dict_item(profiler->judge, file) : NULL;
    answer = answer ? answer : call_judge(profiler, "includes", file, module);
    PyObject *singleton = answer == NULL      ? NULL
                          : answer == Py_None ? Py_None
                          : answer == Py_True ? Py_True
                                              : Py_False;
    Py_XDECREF(answer);
    return singleton;
}

bool
choice_includes_code(Profiler *profiler, PyObject *code, PyObject *module)
{
    PyObject *answer = choice_recall(profiler, IS_CHOSEN, code);
    return (answer ? answer : verdict_on_file(profiler, code, module)) == Py_True;
}

bool
choice_includes(Profiler *profiler, PyFrameObject *frame)
{
    PyObject *code = frame_object_code(frame), *answer = choice_recall(profiler, IS_CHOSEN, code);
    if (likely(answer != NULL)) {
        return answer == Py_True;
    }
    PyFrameObject *caller = (PyFrameObject *)Py_NewRef(frame);
    for (answer = Py_None; answer == Py_None && caller != NULL;) {
        PyObject *module = module_name_of(profiler->state, caller);
        answer = choice_recall(profiler, IS_CHOSEN, frame_object_code(caller));
        answer = answer ? answer : verdict_on_file(profiler, frame_object_code(caller), module);
        Py_DECREF(module);
        Py_SETREF(caller, answer == Py_None ? frame_caller(caller) : NULL);
    }
    Py_XDECREF(caller);
    if (answer != NULL) {
        remember(profiler, IS_CHOSEN, code, answer == Py_True ? Py_True : Py_False);
    }
    return answer == Py_True;
}

Table
verdicts_take(Profiler *profiler)
{
    Table verdicts = profiler->verdicts;
    table_init(&profiler->verdicts, sizeof(Verdict), HEAP_PYTHON);
    return verdicts;
}

void
verdicts_free(Table *verdicts)
{
    Cursor cursor = table_cursor(verdicts);
    for (const Verdict *verdict; (verdict = cursor_next(&cursor));) {
        Py_DECREF(verdict->held);
        Py_DECREF(verdict->answer);
    }
    table_free(verdicts);
}
