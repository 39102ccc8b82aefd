/* Tracing is on if this process says so, else while the recorder or a chosen NVTX range does. */
#include "tracer.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { UNDECIDED = -1 };

struct control {
    uint64_t on, ended, tallies[5], switched_at;
    char label[1024];
};

static pthread_once_t once = PTHREAD_ONCE_INIT;
static const struct control *control;
static char folder[PATH_MAX];
static int own_choice = UNDECIDED, chosen_ranges;

static void open_control(void) {
    const char *named = getenv("GPUTUI_TRACE"), *inherited = getenv("GPUTUI_TRACE_CHOICE");
    char path[PATH_MAX + 16];
    if (!named) return;
    if (inherited) own_choice = *inherited == '1';
    snprintf(folder, sizeof folder, "%s", named);
    snprintf(path, sizeof path, "%s/control", folder);
    int programs_errno = errno, descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor >= 0) {
        void *mapped = mmap(NULL, sizeof *control, PROT_READ, MAP_SHARED, descriptor, 0);
        control = mapped == MAP_FAILED ? NULL : mapped;
        close(descriptor);
    }
    errno = programs_errno;
}

const char *trace_folder(void) {
    pthread_once(&once, open_control);
    return control ? folder : NULL;
}

bool is_recording(void) { return trace_folder() && !LOAD(control->ended); }

bool is_tracing(void) {
    if (!is_recording()) return false;
    int choice = LOAD(own_choice);
    return choice == UNDECIDED ? LOAD(control->on) || LOAD(chosen_ranges) > 0 : choice;
}

bool is_chosen_label(const char *name) {
    return trace_folder() && *control->label && !strcmp(control->label, name);
}

static void follow_choice(void) {
    int choice = LOAD(own_choice);
    put_note(CHOICE, choice == UNDECIDED && LOAD(chosen_ranges) > 0 ? 1 : choice, "");
    cuda_follow_switch();
}

void count_chosen_ranges(int change) {
    ADD(chosen_ranges, change);
    follow_choice();
}

/* For `gputui.trace`: 1, 0 or UNDECIDED. It holds from the next launch. */
EXPORT void gputui_choose(int choice) {
    if (!trace_folder()) return;
    STORE(own_choice, choice);
    follow_choice();
}
