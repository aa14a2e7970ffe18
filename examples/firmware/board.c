/* All that a compiled model needs of a board: the FPU, zeroed memory, and `abort`. */
#include "board.h"

extern uint32_t bss_start[], bss_end[], stack_top[];
int main(void);

int host(int request, const void *arguments) {
  register int result __asm__("r0") = request;
  register const void *block __asm__("r1") = arguments;
  __asm__ volatile("bkpt 0xab" : "+r"(result) : "r"(block) : "memory");
  return result;
}

static _Noreturn void stop(uint32_t status) {
  const uint32_t application_exit[] = {0x20026, status};
  for (;;) host(HOST_EXIT, application_exit);
}

_Noreturn void abort(void) { stop(134); }

void reset(void) {
  *(volatile uint32_t *)0xE000ED88 |= 0xF << 20; /* CPACR: turn the FPU on. */
  __asm__ volatile("dsb; isb");
  for (volatile uint32_t *word = bss_start; word < bss_end; word++) *word = 0;
  stop(main());
}

__attribute__((used, section(".vectors"))) static const struct {
  uint32_t *stack;
  void (*handlers[3])(void);
} vectors = {stack_top, {reset, abort, abort}};
