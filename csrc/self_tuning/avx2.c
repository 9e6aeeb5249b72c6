#define BODY "self_tuning/body.h"
#include "as_avx2.h"
