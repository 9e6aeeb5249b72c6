#define BODY "binomial/body.h"
#include "for_x86.h"
