#define BODY "posterior/body.h"
#include "for_x86.h"
