/* Its declarations have moved. */
#include "catalog/bookmark.h"
