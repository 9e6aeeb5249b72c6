# What one bit tells of the prediction and of the noise's scale.

from libc.math cimport sqrt

from binid.systems.online._belief cimport normal


# What a bit is worth at a threshold z predictive deviations above the prediction.
cdef struct worth:
    double z, information, root
    # The slope of the log-likelihood in the prediction, for a bit of 0 and of 1; and over `root`,
    # the square root of the information.
    double pull[2]
    double standard_pull[2]
    # The slope and the information in log(scale).
    double stretch[2]
    double stretch_information
    # That slope, or 0 for a probe too narrow to be worth tallying by column.
    double wide_stretch[2]
    # z², and ±|z| with + for the bit that follows the threshold's side.
    double square
    double followed[2]


cdef inline worth worth_at(double z) noexcept nogil:
    # The chance of a bit that ignores the threshold. It bounds the pull of heavy tails.
    cdef double lapse = 0.01
    cdef double pdf, one
    cdef worth bit
    normal(z, &pdf, &one)
    pdf, one = (1 - 2 * lapse) * pdf, lapse + (1 - 2 * lapse) * one
    bit.z, bit.pull[0], bit.pull[1] = z, pdf / (1 - one), -pdf / one
    bit.information = -bit.pull[0] * bit.pull[1]
    bit.root = sqrt(bit.information)
    bit.standard_pull[0], bit.standard_pull[1] = bit.pull[0] / bit.root, bit.pull[1] / bit.root
    bit.stretch[0], bit.stretch[1] = z * bit.pull[0], z * bit.pull[1]
    bit.wide_stretch[0] = bit.wide_stretch[1] = 0
    bit.square, bit.followed[0], bit.followed[1] = z * z, -z, z
    bit.stretch_information = bit.square * bit.information
    return bit


cdef inline worth mirrored(worth bit) noexcept nogil:
    bit.z, bit.pull[0], bit.pull[1] = -bit.z, -bit.pull[1], -bit.pull[0]
    bit.standard_pull[0], bit.standard_pull[1] = -bit.standard_pull[1], -bit.standard_pull[0]
    bit.stretch[0], bit.stretch[1] = bit.stretch[1], bit.stretch[0]
    bit.followed[0], bit.followed[1] = bit.followed[1], bit.followed[0]
    return bit
