/* suggestions.h: the error for an unknown option, with a suggestion of what to use instead. */
#pragma once

#include "base/err.h"

/* Explain in @err that there is no option @name. Return: -EINVAL. */
int option_report_unknown(const char *name, struct err *err);
