/* Starts QEMU's Cortex-M4 board mps2-an386, runs the self-test, and ends QEMU with its result as the exit status. */
#include <stdint.h>

#define UNTOUCHED 0x5afe57acu
#define OWN_STACK_BYTES 128 /* of `start` and the self-test */
#define WATCHED_WORDS 64

extern uint32_t bss_start[], bss_end[], stack_top[];
int policy_selftest(void);
void start(void);

static void leave(uint32_t status)
{
    volatile uint32_t block[2] = {0x20026u, status}; /* ADP_Stopped_ApplicationExit */
    register uint32_t operation __asm__("r0") = 0x20u; /* semihosting's SYS_EXIT_EXTENDED */
    register volatile uint32_t *argument __asm__("r1") = block;
    __asm__ volatile("bkpt 0xab" : : "r"(operation), "r"(argument) : "memory");
}

static void fault(void)
{
    leave(254);
}

void start(void)
{
    volatile uint32_t *beyond = (uint32_t *)((uintptr_t)stack_top - STACK_BYTES - OWN_STACK_BYTES) - WATCHED_WORDS;
    *(volatile uint32_t *)0xe000ed88u |= 0xfu << 20; /* switches the floating-point unit on */
    __asm__ volatile("dsb\n isb" : : : "memory");
    for (volatile uint32_t *word = bss_start; word < bss_end; word++)
        *word = 0;
    for (int i = 0; i < WATCHED_WORDS; i++)
        beyond[i] = UNTOUCHED;
    int status = policy_selftest();
    for (int i = 0; i < WATCHED_WORDS; i++)
        if (beyond[i] != UNTOUCHED)
            status = 255;
    leave((uint32_t)status);
}

__attribute__((section(".vectors"), used)) static const struct {
    uint32_t *stack;
    void (*handlers[3])(void);
} vectors = {stack_top, {start, fault, fault}};
