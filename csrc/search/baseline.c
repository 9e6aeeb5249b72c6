#include "search/body.h"
