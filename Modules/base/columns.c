#include "base/columns.h"

bool
columns_init(Columns *table, const char *types, size_t room)
{
    *table = (Columns){.types = types};
    for (size_t i = 0; types[i] != '\0'; i++) {
        table->cells[i] = calloc(room + 1, sizeof(int64_t));
        if (table->cells[i] == NULL) {
            return false;
        }
    }
    return true;
}

void
columns_append(Columns *table, const int64_t *row)
{
    for (size_t i = 0; table->types[i] != '\0'; i++) {
        table->cells[i][table->rows] = row[i];
    }
    table->rows++;
}

static PyObject *
finish_column(int64_t *cells, size_t rows, bool is_time, double unit)
{
    for (size_t row = 0; is_time && row < rows; row++) {
        double seconds = ticks_to_seconds((Ticks)cells[row], unit);
        memcpy(&cells[row], &seconds, sizeof seconds);
    }
    return PyBytes_FromStringAndSize((char *)cells, (Py_ssize_t)(rows * sizeof *cells));
}

PyObject *
columns_finish(Columns *table, double unit)
{
    if (table->types == NULL) {
        return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
    }
    size_t width = strlen(table->types);
    PyObject *tuple = PyErr_Occurred() ? NULL : PyTuple_New((Py_ssize_t)width);
    for (size_t i = 0; i < width; i++) {
        bool is_time = table->types[i] == 'd';
        PyObject *bytes = tuple ? finish_column(table->cells[i], table->rows, is_time, unit) : NULL;
        if (bytes == NULL || PyTuple_SetItem(tuple, (Py_ssize_t)i, bytes) < 0) {
            Py_CLEAR(tuple);
        }
        free(table->cells[i]);
    }
    *table = (Columns){0};
    return tuple;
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
