/* Opening a path that a target controls. */
#pragma once

/*
 * A descriptor for reading, or a negative errno. Neither links nor ".." lead out of the folder
 * `root`, which is our own root if negative. A FIFO or a device is refused without being opened.
 */
int regular_file_open(int root, const char *path);
