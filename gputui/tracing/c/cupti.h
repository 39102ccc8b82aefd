/* The little of CUPTI that the tracer uses. NVIDIA only ever appends to these records.
 * `python -m tests.tracing.check_layouts` holds all of it against a release's own headers.
 */
#include <stddef.h>
#include <stdint.h>

enum { KIND_MEMCPY = 1, KIND_MEMSET = 2, KIND_CONCURRENT_KERNEL = 10, KIND_MEMCPY2 = 22 };
enum { FLUSH_FORCED = 1 };

struct kernel_record {
    uint32_t kind, unused_1[3];
    uint64_t start, end, completed;
    uint32_t device, context, stream, grid[3], block[3], unused_2[7];
    const char *name;
};

/* Copies, copies between GPUs, and fills all begin like this. */
struct copy_record {
    uint32_t kind;
    uint8_t direction, unused[3];
    uint64_t bytes, start, end;
    uint32_t device, context, stream;
};

typedef void buffer_request(uint8_t **buffer, size_t *size, size_t *most_records);
typedef void buffer_return(void *context, uint32_t stream, uint8_t *buffer, size_t size,
                           size_t used);
