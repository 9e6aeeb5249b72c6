#include "risk/body.h"
