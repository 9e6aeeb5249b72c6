#include "precise/body.h"
