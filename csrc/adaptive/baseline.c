#include "adaptive/body.h"
