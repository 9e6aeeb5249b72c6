#define BODY "adaptive/body.h"
#include "as_avx2.h"
