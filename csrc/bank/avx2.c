#define BODY "bank/body.h"
#include "for_x86.h"
