#define BODY "kalman/body.h"
#include "for_x86.h"
