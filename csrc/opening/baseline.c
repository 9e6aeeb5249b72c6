#include "opening/body.h"
