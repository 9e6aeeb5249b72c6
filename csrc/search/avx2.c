#define BODY "search/body.h"
#include "for_x86.h"
