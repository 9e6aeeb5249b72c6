#define BODY "opening/body.h"
#include "for_x86.h"
