#define BODY "convert/body.h"
#include "as_avx2.h"
