/* NVTX loads this through NVTX_INJECTION64_PATH, and its ranges and marks become labels. */
#include "tracer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

enum { ASCII = 1, WIDE = 2, REGISTERED = 3, CORE = 1, CORE2 = 5, CALLBACKS = 1 };
enum { DEEPEST = 64, NAME_BYTES = 232, NO_DEPTH = -2 };
/* The low bits of a range's id say what its end has to undo. */
enum { IS_NOTED = 1, IS_CHOSEN = 2, ID_STEP = 4 };

struct attributes {
    uint32_t unused[8];
    int32_t type;
    const void *message;
};

struct domain {
    struct domain *next;
    bool is_ignored;
    char name[];
};

struct message {
    int type;
    const void *text;
};

static struct domain *domains;
static uint64_t last_id;
static __thread struct { const struct domain *domain; uint64_t id; } stack[DEEPEST];
static __thread int depth, too_deep;

static const char *text_of(struct message message, char room[static NAME_BYTES]) {
    if (!message.text || message.type < ASCII || message.type > REGISTERED) return "";
    if (message.type != WIDE) return message.text;
    /* UTF-8 whatever the locale, which the C library cannot promise. */
    char *at = room;
    for (const wchar_t *wide = message.text; *wide && at + 5 < room + NAME_BYTES; wide++) {
        uint32_t point = *wide;
        int more = (point > 0x7f) + (point > 0x7ff) + (point > 0xffff);
        *at++ = more ? (0xf80 >> more & 0xff) | point >> 6 * more : point;
        while (more--) *at++ = 0x80 | (point >> 6 * more & 0x3f);
    }
    *at = 0;
    return room;
}

static uint64_t note(int kind, const struct domain *domain, struct message message) {
    if (domain && domain->is_ignored) return 0;
    char room[NAME_BYTES];
    const char *name = text_of(message, room);
    uint64_t id = ADD(last_id, ID_STEP);
    if (kind == RANGE_BEGIN && is_chosen_label(name)) {
        id |= IS_CHOSEN;
        count_chosen_ranges(1);
    }
    if (is_tracing()) put_note(kind, id |= IS_NOTED, name);
    return id;
}

static void range_end(uint64_t id) {
    if (id & IS_NOTED) put_note(RANGE_END, id, "");
    if (id & IS_CHOSEN) count_chosen_ranges(-1);
}

/* Push and pop return what they do without a tool, so that the program sees no change. */
static int push(const struct domain *domain, struct message message) {
    if (domain && domain->is_ignored) return NO_DEPTH;
    if (depth == DEEPEST) {
        too_deep++;
        if (is_tracing()) count_dropped_note();
    } else {
        stack[depth].domain = domain;
        stack[depth++].id = note(RANGE_BEGIN, domain, message);
    }
    return NO_DEPTH;
}

static int domain_pop(const struct domain *domain) {
    if (domain && domain->is_ignored) return NO_DEPTH;
    int at = depth - 1;
    while (at >= 0 && stack[at].domain != domain) at--;
    if (too_deep) {
        too_deep--;
    } else if (at >= 0) {
        range_end(stack[at].id);
        memmove(&stack[at], &stack[at + 1], (--depth - at) * sizeof *stack);
    }
    return NO_DEPTH;
}

/* NVIDIA's libraries put a range around each call, which would bury the program's own. */
static bool is_a_library(const char *name) {
    return !strcmp(name, "NCCL") || !strcmp(name, "CCCL") || !strcmp(name, "NVSHMEM") ||
           !strncmp(name, "cuBLAS", 6) || !strncmp(name, "cuDNN", 5) || !strcmp(name, "cuFile");
}

static struct domain *create_domain(struct message message) {
    char room[NAME_BYTES];
    const char *name = text_of(message, room);
    for (struct domain *known = LOAD(domains); known; known = known->next)
        if (!strcmp(known->name, name)) return known;
    struct domain *domain = calloc(1, sizeof *domain + strlen(name) + 1);
    if (!domain) return NULL;
    strcpy(domain->name, name);
    domain->is_ignored = is_a_library(name);
    while (!__atomic_compare_exchange_n(&domains, &domain->next, domain, false, __ATOMIC_ACQ_REL,
                                        __ATOMIC_ACQUIRE)) {}
    return domain;
}

static char *register_text(struct message message) {
    char room[NAME_BYTES];
    return strndup(text_of(message, room), NAME_BYTES);
}

/* NVTX has each call in three forms, and once more with a domain. */
#define EX(it) (struct message){it ? it->type : 0, it ? it->message : NULL}
#define A(it) (struct message){ASCII, it}
#define W(it) (struct message){WIDE, it}
#define MARK_IN(domain, message) note(MARK, domain, message)
#define START_IN(domain, message) note(RANGE_BEGIN, domain, message)
#define FORMS(result, name, call)                                                                  \
    static result name##_ex(const struct attributes *it) { return call(NULL, EX(it)); }            \
    static result name##_a(const char *it) { return call(NULL, A(it)); }                           \
    static result name##_w(const wchar_t *it) { return call(NULL, W(it)); }                        \
    static result domain_##name(const struct domain *domain, const struct attributes *it) {        \
        return call(domain, EX(it));                                                               \
    }
FORMS(uint64_t, mark, MARK_IN)
FORMS(uint64_t, start, START_IN)
FORMS(int, push, push)

static int pop(void) { return domain_pop(NULL); }
static void domain_end(void *domain, uint64_t id) { (void)domain, range_end(id); }
static char *register_a(void *domain, const char *it) { return (void)domain, register_text(A(it)); }
static char *register_w(void *domain, const void *it) { return (void)domain, register_text(W(it)); }
static struct domain *create_a(const char *it) { return create_domain(A(it)); }
static struct domain *create_w(const wchar_t *it) { return create_domain(W(it)); }

struct callbacks {
    size_t size;
    int (*get_table)(int module, void ****table, unsigned *size);
};

static void fill(const struct callbacks *nvtx, int module, void *const *ours, size_t count) {
    void ***table;
    unsigned size;
    if (!nvtx->get_table(module, &table, &size)) return;
    for (size_t id = 0; id < count && id < size; id++)
        if (ours[id] && table[id]) *table[id] = ours[id];
}

/* Called once for each library that was built with NVTX. The places are NVTX's callback ids. */
EXPORT int InitializeInjectionNvtx2(const void *(*get_export)(uint32_t table)) {
    static void *const core[] = {
        [1] = mark_ex, mark_a, mark_w, start_ex, start_a, start_w, range_end,
        [8] = push_ex, push_a, push_w, pop,
    };
    static void *const with_domains[] = {
        [1] = domain_mark, domain_start, domain_end, domain_push, domain_pop,
        [10] = register_a, register_w, create_a, create_w,
    };
    const struct callbacks *nvtx = get_export(CALLBACKS);
    if (!nvtx || !is_recording()) return 0;
    fill(nvtx, CORE, core, COUNT(core));
    fill(nvtx, CORE2, with_domains, COUNT(with_domains));
    return 1;
}
