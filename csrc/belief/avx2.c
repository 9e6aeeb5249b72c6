#define BODY "belief/body.h"
#include "as_avx2.h"
