#include "response/posterior.h"
#include "response/sums.h"

const response_kernels KERNEL_TABLE(response) = {sum, examine, weigh_row, mass_beyond};
