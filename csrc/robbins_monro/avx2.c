#define BODY "robbins_monro/body.h"
#include "for_x86.h"
