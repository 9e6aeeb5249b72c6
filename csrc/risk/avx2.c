#define BODY "risk/body.h"
#include "for_x86.h"
