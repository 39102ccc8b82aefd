/* What the parts of the tracer share. gputui/tracing/rings.py reads the same layouts.
 *
 * The tracer runs inside other people's programs. It never prints, exits or waits for the recorder,
 * and it includes no vendor's header, so that a C compiler is all that it needs.
 */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define EXPORT __attribute__((visibility("default")))
#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define STORE(place, value) __atomic_store_n(&(place), (value), __ATOMIC_RELEASE)
#define ADD(place, amount) __atomic_add_fetch(&(place), (amount), __ATOMIC_ACQ_REL)
#define COUNT(array) (sizeof(array) / sizeof *(array))

enum { KERNEL, COPY, BARRIER, MEMORY };
enum { RANGE_BEGIN, RANGE_END, MARK, PROBLEM, CHOICE };
enum { FIRST_OPENCL_DEVICE = 128, DEVICES = 256, NO_SIZE = -1 };
#define NO_STREAM UINT32_MAX

struct work {
    uint32_t name, kind, device, stream;
    uint32_t grid[3], block[3]; /* Zeros where there is none. */
    int64_t start, end, size;   /* Nanoseconds of CLOCK_MONOTONIC, and bytes. */
};

int64_t now_ns(void);
void sleep_ms(long milliseconds);

/* ring.c: this process's file, which the recorder empties. */
void put_work(struct work work, const char *name);
void put_note(int kind, uint64_t id, const char *text);
void put_device(uint32_t device, const uint8_t *uuid, const char *bus_id, const char *name);
void count_dropped(uint64_t events);
void count_dropped_note(void);
/* What the driver still holds, so that an abrupt end is known to have lost something. */
void count_pending(int64_t change);

/* switch.c: whether to trace. */
const char *trace_folder(void); /* NULL outside a recording. */
bool is_tracing(void);
bool is_recording(void);
bool is_chosen_label(const char *name);
void count_chosen_ranges(int change);

/* cuda.c */
void cuda_follow_switch(void);
