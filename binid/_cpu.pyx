"""The choice of instruction set, which every compiled module follows."""

cdef extern from "dispatch.h":
    int cpu_has_avx2()
    const char *BASELINE_NAME

cdef bint avx2_chosen = cpu_has_avx2()


cdef bint use_avx2() noexcept nogil:
    return avx2_chosen


def instruction_sets():
    """The instruction sets that this processor can run, fastest first."""
    baseline = BASELINE_NAME.decode("ascii")
    return ("avx2", baseline) if cpu_has_avx2() else (baseline,)


def instruction_set():
    """The instruction set that the kernels run on: "avx2", "neon" or "baseline"."""
    return "avx2" if avx2_chosen else instruction_sets()[len(instruction_sets()) - 1]


def use_instruction_set(name):
    """Run the kernels of this process on `name`, one of `instruction_sets()`."""
    global avx2_chosen
    if not isinstance(name, str) or name not in instruction_sets():
        raise ValueError(f"name must be one of {instruction_sets()} here; got {name!r}")
    avx2_chosen = name == "avx2"
