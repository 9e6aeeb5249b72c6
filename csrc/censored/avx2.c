#define BODY "censored/body.h"
#include "for_x86.h"
