"""The choice of instruction set, which every compiled module follows."""

cdef extern from "processor.h":
    int best_instruction_set()
    const char *BASELINE_NAME

cdef int chosen = best_instruction_set()
cdef tuple names = (BASELINE_NAME.decode("ascii"), "avx2", "avx512")[: chosen + 1]


cdef int chosen_set() noexcept nogil:
    return chosen


def instruction_sets():
    """The instruction sets that this processor can run, fastest first."""
    return names[::-1]


def instruction_set():
    """The instruction set that the kernels run on: "avx512", "avx2", "neon" or "baseline"."""
    return names[chosen]


def use_instruction_set(name):
    """Run the kernels of this process on `name`, one of `instruction_sets()`."""
    global chosen
    if not isinstance(name, str) or name not in names:
        raise ValueError(f"name must be one of {instruction_sets()} here; got {name!r}")
    chosen = names.index(name)
