#define BODY "noise/body.h"
#include "as_avx2.h"
