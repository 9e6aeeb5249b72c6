#define BODY "adaptive/body.h"
#include "for_x86.h"
