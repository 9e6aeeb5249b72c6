#define BODY "robbins_monro/body.h"
#include "as_avx2.h"
