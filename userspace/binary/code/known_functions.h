/* What is known, by name, of the functions of the C and C++ run-time libraries. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* It calls nothing of its caller's, is no cancellation point, and never throws. */
bool known_clean(const char *name);

/* It reads its return address: to return again later, or to learn who is calling. */
bool known_to_need_return_address(const char *name);

/* It ends the process, or throws. */
bool known_never_to_return(const char *name);

/* It is not entered by a call, or comes back on another stack. */
bool known_not_called(const char *name);

/* The enum hazard bits of a program that uses it. */
uint32_t known_hazards(const char *name);
