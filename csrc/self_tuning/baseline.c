#include "self_tuning/body.h"
