#define BODY "response/body.h"
#include "for_x86.h"
