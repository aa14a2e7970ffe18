/* QEMU's mps2-an386, a Cortex-M4, with the host's console and files by semihosting. */
#include <stdint.h>

enum { HOST_OPEN = 1, HOST_PRINT = 4, HOST_WRITE = 5, HOST_READ = 6, HOST_EXIT = 0x20 };

/* Asks the host to do something. */
int host(int request, const void *arguments);
