#define BODY "self_tuning/body.h"
#include "for_x86.h"
