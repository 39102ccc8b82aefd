/* Each process writes into a mapped file of its own, so what it wrote outlives any crash. */
#include "tracer.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#ifndef WORK_SLOTS
#define WORK_SLOTS (1 << 19)
#endif
enum { NOTE_SLOTS = 1 << 14, TEXT_BYTES = 8 << 20, LONGEST_TEXT = 16384, TEXT_SLOTS = 1 << 17 };

struct note {
    int64_t time;
    uint64_t id, kind;
    char text[232];
};

struct file {
    uint64_t pid, work_slots, work_written, work_read, notes_written, notes_read;
    uint64_t dropped, notes_dropped, pending;
    uint64_t devices[DEVICES]; /* Offsets into `texts`. */
    char texts[TEXT_BYTES];
    struct note notes[NOTE_SLOTS];
    struct work work[WORK_SLOTS];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct file *file;
static bool has_tried;
static uint32_t *text_slots, texts_size, texts_count;

int64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

void sleep_ms(long milliseconds) {
    nanosleep(&(struct timespec){0, milliseconds * 1000000}, NULL);
}

static struct file *map_file(int descriptor) {
    struct rlimit limit;
    if (!getrlimit(RLIMIT_FSIZE, &limit) && limit.rlim_cur < sizeof *file) {
        errno = EFBIG; /* Trying would kill the program with SIGXFSZ. */
        return NULL;
    }
    /* With its blocks reserved, a full disk cannot raise SIGBUS later. */
    if ((errno = posix_fallocate(descriptor, 0, sizeof *file))) return NULL;
    void *mapped = mmap(NULL, sizeof *file, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (mapped == MAP_FAILED) return NULL;
    madvise(mapped, sizeof *file, MADV_DONTFORK);
    return mapped;
}

/* The descriptor stays open: its lock tells the recorder that this process lives. */
static void create_file(void) {
    char path[PATH_MAX], named[PATH_MAX + 32];
    snprintf(path, sizeof path, "%s/%d-XXXXXX", trace_folder(), (int)getpid());
    int first = mkostemp(path, O_CLOEXEC);
    if (first < 0) return;
    /* Where stdout is closed we get its number, and the program would print into the ring. */
    int descriptor = fcntl(first, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(first);
    flock(descriptor, LOCK_SH);
    if ((text_slots = calloc(TEXT_SLOTS, sizeof *text_slots)) && (file = map_file(descriptor))) {
        file->pid = getpid();
        file->work_slots = WORK_SLOTS;
        texts_size = 1; /* Offset 0 is the empty text. */
        texts_count = 0;
        snprintf(named, sizeof named, "%s.ring", path);
    } else {
        snprintf(named, sizeof named, "%s.%d.failed", path, errno);
        close(descriptor);
    }
    rename(path, named);
}

static void start_afresh(void) {
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    file = NULL;
    has_tried = false;
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, start_afresh);
}

/* Holds the lock if it returns true. */
static bool enter(void) {
    if (!is_recording()) return false;
    pthread_mutex_lock(&lock);
    if (!has_tried) {
        int programs_errno = errno;
        has_tried = true;
        create_file();
        errno = programs_errno;
    }
    if (!file) pthread_mutex_unlock(&lock);
    return file;
}

static uint64_t hash_of(const char *text, size_t length) {
    uint64_t hash = length, word;
    for (size_t at = 0; at < length; at += sizeof word) {
        word = 0;
        memcpy(&word, text + at, length - at < sizeof word ? length - at : sizeof word);
        hash = (hash ^ word) * 0x9e3779b97f4a7c15;
        hash ^= hash >> 32;
    }
    return hash;
}

/* Each text is stored once. Returns its offset, or 0 when there is no room. */
static uint32_t stored(const char *text) {
    size_t length = strnlen(text, LONGEST_TEXT), slot = hash_of(text, length) % TEXT_SLOTS;
    for (; text_slots[slot]; slot = (slot + 1) % TEXT_SLOTS) {
        const char *known = file->texts + text_slots[slot];
        if (!strncmp(known, text, length) && !known[length]) return text_slots[slot];
    }
    if (texts_count >= TEXT_SLOTS / 2 || texts_size + length >= TEXT_BYTES) return 0;
    memcpy(file->texts + texts_size, text, length);
    text_slots[slot] = texts_size;
    texts_size += length + 1;
    texts_count++;
    return text_slots[slot];
}

void put_work(struct work work, const char *name) {
    if (!enter()) return;
    uint64_t written = file->work_written;
    if (written - LOAD(file->work_read) < WORK_SLOTS) {
        work.name = stored(name ? name : "");
        file->work[written % WORK_SLOTS] = work;
        STORE(file->work_written, written + 1);
    } else {
        ADD(file->dropped, 1);
    }
    pthread_mutex_unlock(&lock);
}

void put_note(int kind, uint64_t id, const char *text) {
    if (!enter()) return;
    uint64_t written = file->notes_written;
    /* The last slots are kept for ends, so that a range that has begun also ends. */
    uint64_t room = kind == RANGE_BEGIN || kind == MARK ? NOTE_SLOTS - 1024 : NOTE_SLOTS;
    if (written - LOAD(file->notes_read) < room) {
        struct note *note = &file->notes[written % NOTE_SLOTS];
        *note = (struct note){.time = now_ns(), .id = id, .kind = kind};
        memcpy(note->text, text, strnlen(text, sizeof note->text));
        STORE(file->notes_written, written + 1);
    } else if (kind != RANGE_END) {
        ADD(file->notes_dropped, 1);
    }
    pthread_mutex_unlock(&lock);
}

void put_device(uint32_t device, const uint8_t *uuid, const char *bus_id, const char *name) {
    char text[512], *at = text;
    for (int place = 0; uuid && place < 16; place++) at += sprintf(at, "%02x", uuid[place]);
    snprintf(at, text + sizeof text - at, "\t%s\t%s", bus_id, name);
    if (device >= DEVICES || !enter()) return;
    STORE(file->devices[device], stored(text));
    pthread_mutex_unlock(&lock);
}

void count_dropped(uint64_t events) {
    if (!events || !enter()) return;
    ADD(file->dropped, events);
    pthread_mutex_unlock(&lock);
}

void count_dropped_note(void) {
    if (!enter()) return;
    ADD(file->notes_dropped, 1);
    pthread_mutex_unlock(&lock);
}

void count_pending(int64_t change) {
    if (!enter()) return;
    ADD(file->pending, change);
    pthread_mutex_unlock(&lock);
}
