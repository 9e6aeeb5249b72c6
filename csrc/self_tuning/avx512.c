#define BODY "self_tuning/body.h"
#define AVX512_WIDTH 4
#include "for_x86.h"
