#define BODY "likelihood/body.h"
#include "for_x86.h"
