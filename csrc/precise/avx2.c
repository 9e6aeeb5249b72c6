#define BODY "precise/body.h"
#include "as_avx2.h"
