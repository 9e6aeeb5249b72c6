#include "response/body.h"
