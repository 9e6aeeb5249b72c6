#define BODY "compare/body.h"
#include "for_x86.h"
