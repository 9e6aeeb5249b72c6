cpdef list in_threads(function, list tasks, Py_ssize_t threads, report=*)
