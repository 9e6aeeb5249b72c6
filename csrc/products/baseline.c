#include "products/body.h"
