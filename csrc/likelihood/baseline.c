#include "likelihood/body.h"
