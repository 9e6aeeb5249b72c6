#define BODY "binomial/body.h"
#include "as_avx2.h"
