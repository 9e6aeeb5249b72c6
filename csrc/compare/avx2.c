#define BODY "compare/body.h"
#include "as_avx2.h"
