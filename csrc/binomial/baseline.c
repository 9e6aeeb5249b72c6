#include "binomial/body.h"
