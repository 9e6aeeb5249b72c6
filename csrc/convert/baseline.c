#include "convert/body.h"
