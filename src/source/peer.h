/* Its declarations have moved. */
#include "source/published.h"
