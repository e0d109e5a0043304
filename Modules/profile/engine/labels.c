#include "profile/engine/labels.h"

/* The definition behind a class attribute that is written in C, or NULL for any other. */
static PyMethodDef *
definition_of(PyObject *attribute)
{
    if (Py_IS_TYPE(attribute, &PyMethodDescr_Type) ||
        Py_IS_TYPE(attribute, &PyClassMethodDescr_Type)) {
        return ((PyMethodDescrObject *)attribute)->d_method;
    }
    return PyCFunction_CheckExact(attribute) ? builtin_key(attribute) : NULL;
}

/* Finds the attribute of `type` that the builtin came from, or else the nearest C attribute of that
 * name. Overrides in Python are skipped, because classes without them share the builtin's row. */
static PyObject *
find_class_attribute(PyTypeObject *type, const PyMethodDef *definition)
{
    PyObject *name = PyUnicode_FromString(definition->ml_name);
    PyObject *mro = name ? Py_XNewRef(type->tp_mro) : NULL;
    PyObject *found = NULL;
    for (Py_ssize_t i = 0; mro != NULL && i < PyTuple_GET_SIZE(mro); i++) {
        PyObject *dict = type_dict((PyTypeObject *)PyTuple_GET_ITEM(mro, i));
        PyObject *attribute = dict ? dict_item(dict, name) : NULL;
        Py_XDECREF(dict);
        if (attribute == NULL) {
            PyErr_Clear();
            continue;
        }
        const PyMethodDef *candidate = definition_of(attribute);
        if (candidate == definition) {
            Py_XSETREF(found, attribute);
            break;
        }
        if (candidate != NULL && found == NULL) {
            found = Py_NewRef(attribute);
        }
        Py_DECREF(attribute);
    }
    Py_XDECREF(name);
    Py_XDECREF(mro);
    return found;
}

/* PyObject_Repr would also run signal handlers. */
static PyObject *
plain_repr(PyObject *object)
{
    return Py_TYPE(object)->tp_repr(object);
}

static PyObject *
label_without_receiver(PyObject *module, const char *name)
{
    PyObject *module_name = NULL;
    if (module != NULL && PyUnicode_Check(module)) {
        module_name = Py_NewRef(module);
    }
    else if (module != NULL && PyModule_Check(module)) {
        module_name = PyModule_GetNameObject(module);
        PyErr_Clear(); /* a module need not have a name */
    }
    bool qualify = module_name && PyUnicode_CompareWithASCIIString(module_name, "builtins") != 0;
    PyObject *label = qualify ? PyUnicode_FromFormat("<%U.%s>", module_name, name)
                              : PyUnicode_FromFormat("<%s>", name);
    Py_XDECREF(module_name);
    return label;
}

PyObject *
builtin_label(PyObject *builtin)
{
    if (Py_IS_TYPE(builtin, &PyMethodDescr_Type)) {
        return plain_repr(builtin);
    }
    const PyCFunctionObject *function = (PyCFunctionObject *)builtin;
    const char *name = function->m_ml->ml_name;
    if (function->m_self == NULL) {
        return label_without_receiver(function->m_module, name);
    }
    PyObject *attribute = find_class_attribute(Py_TYPE(function->m_self), function->m_ml);
    if (attribute != NULL) {
        Py_SETREF(attribute, plain_repr(attribute));
        return attribute;
    }
    if (PyErr_Occurred()) {
        return NULL;
    }
    if (function->m_module != NULL && PyUnicode_Check(function->m_module)) {
        return PyUnicode_FromFormat("<built-in method %U.%s>", function->m_module, name);
    }
    return PyUnicode_FromFormat("<built-in method %s>", name);
}
