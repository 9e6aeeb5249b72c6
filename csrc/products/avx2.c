#define BODY "products/body.h"
#include "as_avx2.h"
