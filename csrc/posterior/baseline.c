#include "posterior/body.h"
