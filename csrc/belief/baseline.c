#include "belief/body.h"
