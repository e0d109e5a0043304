#include "base/mark.h"

_Atomic(MarkListener *) mark_listener;
