#include "bank/body.h"
