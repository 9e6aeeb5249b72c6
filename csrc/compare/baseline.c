#include "compare/body.h"
