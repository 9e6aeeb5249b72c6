#define BODY "products/body.h"
#include "for_x86.h"
