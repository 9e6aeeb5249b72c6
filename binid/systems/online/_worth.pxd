# What one bit tells of the prediction and of the noise's scale.

from libc.math cimport sqrt

from binid.systems.online._posterior cimport normal


# What a bit is worth at a threshold z predictive deviations above the prediction.
cdef struct worth:
    double z, information, root
    # The slope of the log-likelihood in the prediction, for a bit of 0 and of 1; and over `root`,
    # the square root of the information.
    double score[2]
    double standard_score[2]
    # The slope and the information in log(scale).
    double scale_score[2]
    double scale_information
    # That slope, or 0 for a probe too narrow to be worth tallying by column.
    double wide_scale_score[2]
    # z², and ±|z| with + for the bit that follows the threshold's side.
    double square
    double followed[2]


cdef inline worth worth_at(double z) noexcept nogil:
    # The chance of a bit that ignores the threshold. It bounds the score under heavy tails.
    cdef double lapse = 0.01
    cdef double pdf, one
    cdef worth bit
    cdef int seen
    normal(z, &pdf, &one)
    pdf, one = (1 - 2 * lapse) * pdf, lapse + (1 - 2 * lapse) * one
    bit.z, bit.score[0], bit.score[1] = z, pdf / (1 - one), -pdf / one
    bit.information = -bit.score[0] * bit.score[1]
    bit.root = sqrt(bit.information)
    for seen in range(2):
        bit.standard_score[seen] = bit.score[seen] / bit.root
        bit.scale_score[seen], bit.wide_scale_score[seen] = z * bit.score[seen], 0
    bit.square, bit.followed[0], bit.followed[1] = z * z, -z, z
    bit.scale_information = bit.square * bit.information
    return bit
