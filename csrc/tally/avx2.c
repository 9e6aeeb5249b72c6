#define BODY "tally/body.h"
#include "for_x86.h"
