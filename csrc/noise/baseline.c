#include "noise/body.h"
