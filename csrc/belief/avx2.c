#define BODY "belief/body.h"
#include "for_x86.h"
