#define BODY "noise/body.h"
#include "for_x86.h"
