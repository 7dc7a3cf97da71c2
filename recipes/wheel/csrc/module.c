#define PY_SSIZE_T_CLEAN
#include <Python.h>

const char* saxpy(float a, const float* x, float* y, long count);

static PyObject* call_saxpy(PyObject* module, PyObject* arguments) {
  float a;
  Py_buffer x, y;
  if (!PyArg_ParseTuple(arguments, "fy*w*", &a, &x, &y)) return NULL;
  const char* error = x.len == y.len ? saxpy(a, x.buf, y.buf, x.len / sizeof(float))
                                     : "x and y differ in length";
  PyBuffer_Release(&x);
  PyBuffer_Release(&y);
  if (error) return PyErr_Format(PyExc_RuntimeError, "%s", error);
  Py_RETURN_NONE;
}

static PyMethodDef methods[] = {{"saxpy", call_saxpy, METH_VARARGS, NULL}, {NULL}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_saxpy", NULL, 0, methods};

PyMODINIT_FUNC PyInit__saxpy(void) { return PyModuleDef_Init(&definition); }
