#include "kalman/body.h"
