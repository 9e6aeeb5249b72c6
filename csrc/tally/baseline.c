#include "tally/body.h"
