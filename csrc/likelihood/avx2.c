#define BODY "likelihood/body.h"
#include "as_avx2.h"
