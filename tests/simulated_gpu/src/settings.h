/* The SIMGPU_* variables. Each is read when needed, as a forked job sets its own. */
#pragma once

/* A variable's whole number, or the fallback where it is unset or empty. */
long setting(const char *name, long fallback);

/* The same for one entry of a list with commas, whose last entry stands for all later ones. */
long setting_at(const char *name, int index, long fallback);
