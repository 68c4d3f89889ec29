/*
 * The daemon's interface on the bus. Its userdata is a struct caller whose context is the manager.
 */
#pragma once

#include <systemd/sd-bus.h>

extern const sd_bus_vtable daemon_vtable[];
