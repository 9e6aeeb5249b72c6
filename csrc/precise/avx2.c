#define BODY "precise/body.h"
#include "for_x86.h"
