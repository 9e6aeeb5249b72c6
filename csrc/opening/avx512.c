#define BODY "opening/body.h"
#define AVX512_WIDTH 8
#include "for_x86.h"
