/* Runs compiled models on the inputs in inputs.bin, on the host or on the example's board. For each call, outputs.bin
 * gets the outputs, the status, the bytes of stack that were used, and the nanoseconds. */
#include <stdint.h>

#ifdef __thumb__
#include "board.h"

#define SYSTICK ((volatile uint32_t *)0xE000E010)

static uint32_t files[2];

static void start(void) {
  files[0] = host(HOST_OPEN, (uint32_t[]){(uint32_t) "inputs.bin", 1, 10});
  files[1] = host(HOST_OPEN, (uint32_t[]){(uint32_t) "outputs.bin", 5, 11});
  SYSTICK[1] = 0xFFFFFF;
  SYSTICK[0] = 5;
}
static void get(void *to, uint32_t bytes) { host(HOST_READ, (uint32_t[]){files[0], (uint32_t)to, bytes}); }
static void put(const void *from, uint32_t bytes) { host(HOST_WRITE, (uint32_t[]){files[1], (uint32_t)from, bytes}); }
/* It counts down at 25 MHz, in 24 bits. */
static uint32_t now(void) { return -SYSTICK[2]; }
static uint32_t since(uint32_t then) { return ((now() - then) & 0xFFFFFF) * 40; }
#define STACK_POINTER(to) __asm__ volatile("mov %0, sp" : "=r"(to))

#else
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static FILE *files[2];

static void start(void) { files[0] = fopen("inputs.bin", "rb"), files[1] = fopen("outputs.bin", "wb"); }
static void get(void *to, uint32_t bytes) { if (fread(to, 1, bytes, files[0]) != bytes) abort(); }
static void put(const void *from, uint32_t bytes) { fwrite(from, 1, bytes, files[1]); }
static uint32_t now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000 + time.tv_nsec;
}
static uint32_t since(uint32_t then) { return now() - then; }
#ifdef __x86_64__
#define STACK_POINTER(to) __asm__ volatile("mov %%rsp, %0" : "=r"(to))
#else
#define STACK_POINTER(to) __asm__ volatile("mov %0, sp" : "=r"(to))
#endif
#endif

enum { PAINTED_WORDS = 4096, PAINT = 0x5AC3A55C };

static uint32_t costs[3];

#define RUN(call)                                                       \
  do {                                                                  \
    volatile uint32_t *top;                                             \
    STACK_POINTER(top);                                                 \
    int depth = PAINTED_WORDS;                                          \
    for (int at = 1; at <= depth; at++) top[-at] = PAINT;               \
    uint32_t then = now();                                              \
    costs[0] = call;                                                    \
    costs[2] = since(then);                                             \
    while (depth > 0 && top[-depth] == PAINT) depth--;                  \
    costs[1] = 4 * depth;                                               \
  } while (0)

/* It defines `run_all`. */
#include "calls.h"

int main(void) {
  start();
  since(now()); /* The first use of a clock may take much stack. */
  run_all();
  return 0;
}
