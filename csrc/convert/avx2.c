#define BODY "convert/body.h"
#include "for_x86.h"
