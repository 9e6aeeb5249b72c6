#define BODY "tally/body.h"
#include "as_avx2.h"
