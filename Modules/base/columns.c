#include "base/columns.h"

bool
columns_init(Columns *table, const char *heading, size_t room)
{
    *table = (Columns){.heading = heading};
    for (const char *colon = heading; (colon = strchr(colon + 1, ':')) != NULL; table->width++) {
        assert(table->width < MAX_COLUMNS);
        table->cells[table->width] = calloc(room + 1, sizeof(int64_t));
        if (table->cells[table->width] == NULL) {
            return false;
        }
    }
    return true;
}

void
columns_append(Columns *table, const int64_t *row)
{
    for (size_t i = 0; i < table->width; i++) {
        table->cells[i][table->rows] = row[i];
    }
    table->rows++;
}

void
columns_free(Columns *table)
{
    for (size_t i = 0; i < table->width; i++) {
        free(table->cells[i]);
    }
    *table = (Columns){0};
}

static PyObject *
finish_column(int64_t *cells, size_t rows, char type, double unit)
{
    for (size_t row = 0; type == 'd' && row < rows; row++) {
        double seconds = ticks_to_seconds((Ticks)cells[row], unit);
        memcpy(&cells[row], &seconds, sizeof seconds);
    }
    PyObject *bytes = PyBytes_FromStringAndSize((char *)cells, (Py_ssize_t)(rows * sizeof *cells));
    PyObject *view = bytes ? PyMemoryView_FromObject(bytes) : NULL;
    PyObject *typed = view ? PyObject_CallMethod(view, "cast", "C", type) : NULL;
    Py_XDECREF(view);
    Py_XDECREF(bytes);
    return typed;
}

PyObject *
columns_finish(Columns *table, double unit)
{
    if (table->heading == NULL) {
        return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
    }
    PyObject *dict = PyErr_Occurred() ? NULL : PyDict_New();
    const char *start = table->heading;
    for (size_t i = 0; i < table->width; i++) {
        const char *colon = strchr(start, ':');
        PyObject *name = dict ? PyUnicode_FromStringAndSize(start, colon - start) : NULL;
        PyObject *cells = name ? finish_column(table->cells[i], table->rows, colon[1], unit) : NULL;
        if (cells == NULL || PyDict_SetItem(dict, name, cells) < 0) {
            Py_CLEAR(dict);
        }
        Py_XDECREF(cells);
        Py_XDECREF(name);
        free(table->cells[i]);
        start = colon + strlen(":q ");
    }
    *table = (Columns){0};
    return dict;
}

bool
columns_open(Column *columns, PyObject *tuple, const char *types)
{
    size_t count = strlen(types), opened = 0;
    bool fits = PyTuple_Check(tuple) && (size_t)PyTuple_GET_SIZE(tuple) == count;
    while (fits && opened < count) {
        Column *column = &columns[opened];
        PyObject *object = PyTuple_GET_ITEM(tuple, opened);
        if (PyObject_GetBuffer(object, &column->view, PyBUF_FORMAT | PyBUF_ND) < 0) {
            columns_close(columns, opened);
            return false;
        }
        const char *format = column->view.format;
        char wanted = types[opened++];
        column->rows = (size_t)column->view.len / sizeof(int64_t);
        column->is_time = strcmp(format, "d") == 0;
        column->integers = column->view.buf;
        fits = (column->is_time || strcmp(format, "q") == 0) &&
               (wanted == '?' || wanted == format[0]) && column->rows == columns[0].rows;
    }
    if (!fits) {
        columns_close(columns, opened);
        PyErr_Format(PyExc_TypeError, "expected columns of one length, of the types '%s'", types);
    }
    return fits;
}

void
columns_close(Column *columns, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        PyBuffer_Release(&columns[i].view);
    }
}
