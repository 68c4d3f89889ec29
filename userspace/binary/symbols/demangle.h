/* C++ and Rust names as people wrote them. */
#pragma once

/* For the caller to free; NULL if `symbol` is not mangled, or is past the limits. */
char *demangle(const char *symbol);
