/* Its declarations have moved. */
#include "source/snapshot.h"
