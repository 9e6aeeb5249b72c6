#include "censored/body.h"
