#define BODY "risk/body.h"
#include "as_avx2.h"
