#include "robbins_monro/body.h"
