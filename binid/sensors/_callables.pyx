"""Sensors that users write: Python callables and `scipy.LowLevelCallable`."""

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cpython.pycapsule cimport PyCapsule_GetContext, PyCapsule_GetName, PyCapsule_GetPointer
from libc.stdint cimport int8_t, int64_t, intptr_t
from libc.string cimport memcpy

import re

from binid._core.channels import count_of, shape_of
from binid._core.vectors cimport new_array
from binid.sensors._answers cimport as_answer, as_answers
from binid.sensors._source cimport NO_ANSWER, BuiltIn, Source

cnp.import_array()

ctypedef int (*bare_sensor)(double) noexcept nogil
ctypedef int (*data_sensor)(double, void *) noexcept nogil
ctypedef int (*channel_sensor)(double, intptr_t, void *) noexcept nogil
ctypedef int (*int_channel_sensor)(double, int, void *) noexcept nogil

cdef enum Form:
    BARE, WITH_DATA, WITH_CHANNEL, WITH_INT_CHANNEL

FORMS = {
    r"int \(double\)": BARE,
    r"int \(double, void \*\)": WITH_DATA,
    r"int \(double, (intptr_t|long|long ?long|int64_t|npy_intp|ptrdiff_t|(Py_)?ssize_t), void \*\)":
        WITH_CHANNEL,
    r"int \(double, int, void \*\)": WITH_INT_CHANNEL,
}


cdef class LowLevelSource(Source):
    cdef object sensor
    cdef void *function
    cdef void *user_data
    cdef Form form

    def __init__(self, sensor, channels):
        self.begin()
        signature = sensor.signature
        if sizeof(long) == sizeof(int):  # as on Windows, where ctypes calls both of them long
            signature = re.sub(r"(?<!long )\blong\b(?! long)", "int", signature)
        forms = [form for pattern, form in FORMS.items() if re.fullmatch(pattern, signature)]
        if not forms or (forms[0] < WITH_CHANNEL and count_of(channels) > 1):
            raise ValueError(
                "a low-level sensor must have the signature 'int (double, intptr_t, void *)', or "
                f"for one channel 'int (double, void *)' or 'int (double)'; got {signature!r}"
            )
        capsule = tuple.__getitem__(sensor, 0)
        self.sensor, self.form = sensor, forms[0]
        self.function = PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule))
        self.user_data = PyCapsule_GetContext(capsule)

    cdef int resolve(self, int64_t time, Py_ssize_t channel, double threshold) noexcept nogil:
        cdef int code
        if self.form == WITH_CHANNEL:
            code = (<channel_sensor>self.function)(threshold, channel, self.user_data)
        elif self.form == WITH_INT_CHANNEL:
            code = (<int_channel_sensor>self.function)(threshold, <int>channel, self.user_data)
        elif self.form == WITH_DATA:
            code = (<data_sensor>self.function)(threshold, self.user_data)
        else:
            code = (<bare_sensor>self.function)(threshold)
        return code if NO_ANSWER <= code <= 1 else self.refuse(code, channel)

    cdef int refuse(self, int code, Py_ssize_t channel) noexcept with gil:
        return self.fail(ValueError(
            "the sensor must return 0, 1, or -1 for no answer; "
            f"got the error code {code} on channel {channel}"
        ))


cdef class PythonSource(Source):
    """Reads all channels at once, on the calling thread, and needs a threshold for each."""

    cdef object sensor, sample
    cdef tuple shape

    def __init__(self, sensor, channels):
        self.begin()
        self.sensor = sensor
        # The `sample` that a subclass of a built-in sensor inherits would bypass its `__call__`.
        if getattr(type(sensor), "sample", None) is not BuiltIn.sample:
            self.sample = getattr(sensor, "sample", None)
        self.shape = shape_of(channels)
        self._in_python = True

    cdef Py_ssize_t read(
        self, int64_t time, Py_ssize_t steps, Py_ssize_t channel, Py_ssize_t lanes,
        const double *thresholds, int8_t *bits,
    ) noexcept nogil:
        return self.call(steps, lanes, thresholds, bits)

    cdef Py_ssize_t call(
        self, Py_ssize_t steps, Py_ssize_t lanes, const double *thresholds, int8_t *bits
    ) noexcept with gil:
        cdef Py_ssize_t done = 0
        try:
            if steps > 1 and self.sample is not None:
                block = self.sample(self.levels(thresholds, lanes), steps)
                copy_bits(block, (steps, *self.shape), bits)
                return steps * lanes
            while done < steps:
                PyErr_CheckSignals()
                answer = self.sensor(self.levels(thresholds, lanes))
                if self.shape:
                    copy_bits(answer, self.shape, bits + done * lanes)
                else:
                    bits[done] = as_answer("the sensor's bit", answer)
                done += 1
        except BaseException as error:
            self.fail(error)
        return done * lanes

    cdef object levels(self, const double *thresholds, Py_ssize_t lanes):
        if not self.shape:
            return thresholds[0]
        levels = new_array(self.shape)
        memcpy(cnp.PyArray_DATA(levels), thresholds, lanes * sizeof(double))
        return levels


cdef int copy_bits(answer, tuple shape, int8_t *out) except -1:
    cdef cnp.ndarray bits = as_answers("the sensor's bits", answer, shape)
    memcpy(out, cnp.PyArray_DATA(bits), cnp.PyArray_SIZE(bits))
    return 0
