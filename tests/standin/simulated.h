/* The simulated GPU, a part of nvml.c. Jobs queue work in a mapped file, through gpu.py, and the
 * driver's readings are the captured phases mixed as that work says. */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/mman.h>

enum { LOG_LENGTH = 1 << 18, MAX_CLIENTS = 64, QUEUE_LENGTH = 1024 };
typedef struct {
    double start, end;
    u32 pid, row;
} Work;
typedef struct {
    u64 count;
    struct {
        u32 pid;
        u64 bytes;
    } clients[MAX_CLIENTS];
    Work log[LOG_LENGTH]; /* a ring, in order of time; it reaches into the future */
} Card;
static Card *cards;
static int cards_file = -1;
static pthread_once_t mapped = PTHREAD_ONCE_INIT;

static void map_cards(void) {
    const char *path = getenv("STANDIN_SIMULATE");
    if (!path || !*path) return;
    size_t size = MAX_GPUS * sizeof(Card);
    cards_file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (cards_file < 0 || ftruncate(cards_file, size)) abort();
    cards = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, cards_file, 0);
}
static int simulated(void) {
    pthread_once(&mapped, map_cards);
    return cards != NULL;
}

/* The job's side. Each process is one stream on one GPU. */
static int own_gpu;
static u64 launched;
static double queue[QUEUE_LENGTH]; /* when each of the latest kernels ends */
static pthread_mutex_t launching = PTHREAD_MUTEX_INITIALIZER;

static void wait_until(double end) {
    int spins = getenv("STANDIN_SPIN") != NULL; /* as CUDA does */
    for (double left; (left = end - now()) > 0;)
        if (!spins) usleep(left * 1e6);
}
static Card *lock_card(void) {
    if (!simulated()) abort();
    pthread_mutex_lock(&launching);
    if (lockf(cards_file, F_LOCK, 0)) abort();
    return &cards[own_gpu];
}
static void unlock_card(void) {
    if (lockf(cards_file, F_ULOCK, 0)) abort();
    pthread_mutex_unlock(&launching);
}
static int is_alive(u32 pid) { return pid && !kill(pid, 0); }
void standinAllocate(double mib) {
    Card *card = lock_card();
    int i = 0;
    while (i < MAX_CLIENTS && card->clients[i].pid != (u32)getpid()) i++;
    if (i == MAX_CLIENTS) {
        for (i = 0; i < MAX_CLIENTS - 1 && is_alive(card->clients[i].pid);) i++;
        card->clients[i].pid = getpid();
        card->clients[i].bytes = 0;
    }
    card->clients[i].bytes += (long long)(mib * (1 << 20));
    unlock_card();
}
void standinOpen(int gpu) {
    own_gpu = gpu;
    standinAllocate(512); /* the context */
}
void standinLaunch(double seconds, u32 row) {
    wait_until(queue[launched % QUEUE_LENGTH]);
    Card *card = lock_card();
    Work *last = &card->log[(card->count - 1) % LOG_LENGTH];
    double start = now();
    if (last->end > start) start = last->end;
    if (last->end == start && last->row == row && last->pid == (u32)getpid())
        last->end += seconds;
    else {
        card->log[card->count % LOG_LENGTH] = (Work){start, start + seconds, getpid(), row};
        __atomic_add_fetch(&card->count, 1, __ATOMIC_RELEASE);
    }
    queue[launched++ % QUEUE_LENGTH] = start + seconds;
    unlock_card();
}
void standinSynchronize(void) { wait_until(queue[(launched - 1) % QUEUE_LENGTH]); }

/* The driver's side: the mean between two times, of one process or, with 0, of all. */
static Row simulated_mean(int gpu, double from, double to, u32 pid) {
    const Card *card = &cards[gpu];
    const Row *idle = &TRACE[idle_row];
    u64 count = __atomic_load_n(&card->count, __ATOMIC_ACQUIRE);
    u64 first = count > LOG_LENGTH ? count - LOG_LENGTH : 0;
    for (u64 past = count, middle; first < past;)
        if (card->log[(middle = (first + past) / 2) % LOG_LENGTH].end > from)
            past = middle;
        else
            first = middle + 1;
    Row mean = *idle;
    for (const Work *w; first < count && (w = &card->log[first % LOG_LENGTH])->start < to; first++) {
        if (pid && w->pid != pid) continue;
        const Row *busy = &TRACE[w->row];
        double seconds = (w->end < to ? w->end : to) - (w->start > from ? w->start : from);
        double share = seconds / (to - from) * 100 / busy->util; /* a phase has its own gaps */
#define MIX(field) mean.field += share * (busy->field - idle->field)
        MIX(util), MIX(mem_util), MIX(power), MIX(temp);
        for (int k = 0; k < 10; k++) MIX(gpm[k]);
        if (share > 0.9) mean.reasons = busy->reasons, mean.sm_clock = busy->sm_clock;
    }
    mean.util += 1e-6; /* it is cut to a whole number */
    if (mean.gpm[0] > 100) mean.gpm[0] = 100;
    return mean;
}
/* The last 10 ms. Power, and so the cap on it, is a mean of a second. */
static const Row *simulated_row(int gpu, double t) {
    static __thread Row row;
    Row second = simulated_mean(gpu, t - 1, t, 0);
    row = simulated_mean(gpu, t - 0.01, t, 0);
    row.power = second.power, row.temp = second.temp, row.used = 0;
    row.reasons = second.reasons, row.sm_clock = second.sm_clock;
    for (int i = 0; i < MAX_CLIENTS; i++)
        if (is_alive(cards[gpu].clients[i].pid)) row.used += cards[gpu].clients[i].bytes;
    return &row;
}
static int simulated_pids(int gpu, u32 *pids) {
    int count = 0;
    for (int i = 0; i < MAX_CLIENTS; i++)
        if (is_alive(cards[gpu].clients[i].pid)) pids[count++] = cards[gpu].clients[i].pid;
    return count;
}
/* A process's part of a reading. Without a simulation, all have the same. */
static u64 memory_of(int gpu, u32 pid, u64 equal_part) {
    for (int i = 0; simulated() && i < MAX_CLIENTS; i++)
        if (cards[gpu].clients[i].pid == pid) return cards[gpu].clients[i].bytes;
    return equal_part;
}
static u32 load_of(int gpu, u32 pid, u32 equal_part) {
    return simulated() ? simulated_mean(gpu, now() - 1, now(), pid).util : equal_part;
}
