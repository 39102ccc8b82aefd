"""Every number that a cause or a hang is decided by. Shares run from 0 to 1, readings to 100."""

# What is worth telling, as shares of the judged time.
FIRST_CAUSE_FROM = 0.2
NEXT_CAUSE_FROM = 0.1
KERNELS_MATTER_BELOW = 0.5
"""The waiting. Past it, faster kernels would only make the GPU wait more."""
MOST_CAUSES = 4
HIGHEST_SPEEDUP = 30.0
SHORTEST_S = 2.0

# Start-up and the end.
STARTUP_WORK_BELOW, ENDING_WORK_BELOW = 0.1, 0.05
"""The shares of all of a job's GPU work that may be left out as its start-up, and as its end."""
WORKING_FROM = 5
"""Load. Less than this is no sign that a job was under way."""
LEAST_WORK_S = 0.1
STARTED_WITHIN_S = 120.0
"""A job that is this young as a range begins may still be starting."""
WARM_UP_SHARE, WARM_UP_S = 0.4, 120.0
"""The most that is left out for being unlike the rest, as tuning and a first evaluation are."""
WORK_AFTER_COMPILING_FROM = 0.6
"""Compiling was start-up if this share of the GPU's work came after the last of it."""
ONE_PAUSE_BELOW, ONE_PAUSE_S = 0.35, 30.0
"""A pause up to this share and length that was seen only once may be a rare one."""

# Stacks.
FEWEST_SAMPLES = 15
"""Of one process."""
STANDARD_ERRORS = 2.0
"""A share must stand this far above half of the least that is worth telling."""
LOAD_STEP_S, LOAD_LAG_S = 1.0, 0.2
"""Stacks are matched with the load of such steps. It trails the work by up to 0.4 s."""
WAIT_CLASSES = 0.1, 0.5, 0.9
"""Steps that waited alike are pooled, since one step has too few samples."""
PYTHON_LINE_FROM = 0.8
"""A line that holds the GIL this often computes, whatever it looks like: waits release it."""
REPEATED_WAIT_FROM = 0.05
"""Likewise, for a line that waits for the GPU many times a step."""
LINE_FROM = 0.03
"""The share of samples from which a line is judged by its own figures."""
TRACED_SAMPLES_FROM, TRACED_IDLE_BELOW = 8, 0.15
"""A line under which a trace shows the GPU busy is innocent."""
TRACED_SLACK_S = 0.005
RARE_BELOW = 0.02
NEIGHBOURING_LINES = 4
MOSTLY = 0.6
SPREAD_OVER = 3
"""Launches are many if so many lines of a model do not hold most of their time."""
ONE_LINE_FROM, CALLEE_FROM = 0.8, 0.5
"""For the evidence: the part of a cause that lies on its line, and in one library function."""
GIL_HOG_FROM = 0.7
"""A thread that holds it this often holds up even one that seems to be on the CPU."""
DEBUGGING_FROM, CONTENDING_FROM = 0.05, 0.15
"""Shares of the samples. Both slow down more than their own samples show."""

# Workers, cores and memory.
FEW_WORKERS = 3
BUSY_WORKER_FROM = 0.7
CORES_FULL_FROM = 0.8
"""Of those that the job is allowed."""
QUEUED_FROM = 0.25
"""The share of its time in which the main thread was ready to run, and had no core."""
POOL_CORES_FROM = 1.0
"""Beside the main thread's. PyTorch's thread for the backward pass takes less."""
FAULTS_PER_S_FROM, SWAPPED_MIB_FROM = 50, 64
SLOW_RANK_RATIO = 2
"""It spends this many times as long on the host as the others, or they in collectives."""
LATE_RANK_FROM = 0.3

# The GPU's counters. Fill is SM activity as a share of the load.
TINY_KERNELS_BELOW, SMALL_KERNELS_BELOW, LARGE_KERNELS_FROM = 0.25, 0.5, 0.8
FULL_FILL = 0.9
LINK_FROM_MIB_S = 1000
PINNED_FROM = 0.45
"""Of the link's nominal rate. Copies from pageable memory stay below it."""
PAGEABLE_FROM_MIB_S, PAGEABLE_MIB_S = 1200, 5000
"""The slowest that a line which only copies can be, and what is usual."""
FP32_FROM = 25
FP32_OF_PURE_PRODUCTS, TENSOR_OF_PURE_PRODUCTS = 77, 85
TENSOR_UNUSED_BELOW = 10
PRODUCT_OCCUPANCY_BELOW = 40
"""Matrix kernels keep few warps with many registers, unlike arithmetic written by hand."""
UNALIGNED_TENSOR, UNALIGNED_DRAM_BELOW, UNALIGNED_SCALAR_BELOW = (10, 35), 15, 1.5
ATTENTION_DRAM_FROM, ELEMENTWISE_DRAM_FROM, UNFUSED_TENSOR_BELOW = 55, 70, 20
CHAIN_OPERATORS = 4
"""On one line of the user's."""
OTHERS_FROM = 15
"""The load of other processes on the same GPU."""
HEALTHY_CLOCK = 0.85
"""Of the maximum: what a busy card holds within its default power limit."""
LOWERED_LIMIT_BELOW = 0.95

# Kernel traces, as shares of the kernels' time.
TRACED_FROM_S = 0.4
"""Less of a longer run may hold only one part of a step."""
PROFILED_WAIT_FROM = 0.5
"""Where there is only a trace. A profiler's own cost opens gaps between small kernels."""
LAUNCH_GAP_BELOW_NS, LONG_KERNEL_NS, BLOCKING_GAP_NS = 200_000, 100_000, 5_000
LONG_KERNELS_FROM = 0.3
"""Where they take less, the gaps after them tell nothing of how launches are made."""
SOFTMAX_FROM = 0.08
ELEMENTWISE_FROM, CHAIN_LINK_FROM, CHAIN_LINKS = 0.65, 0.02, 3
STRIDED_COPIES_FROM, OPTIMISER_FROM, PRODUCTS_FROM = 0.35, 0.5, 0.4
LARGE_COPY_BYTES = 2**20
READS_PER_S_FROM = 1000
"""Tiny copies to the host."""

# How many times as fast the affected kernels become.
TENSOR_CORE_GAIN = 8.0
PINNED_GAIN = 6.0
ALIGNED_GAIN = {1: 7.0, 2: 2.5}
FUSED_ATTENTION_GAIN = 6.0
FUSED_ELEMENTWISE_GAIN = 4.0
ATTENTION_PER_SOFTMAX = 5.0
"""With the scaling, masks, casts and products that pass over the same scores."""
LAYOUT_PER_CONVERSION = 2.0
"""Normalising and pooling are slower in that layout too."""
GUESSED_SHARE = 0.5
"""What is taken to be lost where counters show a cause, and no trace measures it."""

# Hangs.
IDLE_BELOW = 0.05
"""Any load at all is progress."""
SPIN_LOAD_FROM, SPIN_SMS_BELOW = 95, 35
"""NCCL takes up to 32 of an H100's 132 SMs."""
SPIN_UNITS_BELOW = 0.05
"""Pipes and DRAM. The lightest real work on record, a chain of tiny kernels, shows 0.1."""
SPIN_LINK_BELOW_MIB_S = 500
SPIN_POWER_BELOW = 0.45
SPUN_FROM_S, IDLED_FROM_S, IDLED_ANYHOW_S = 5.0, 8.0, 60.0
"""Unless stacks show it stuck, an idle job must also stand as long as it worked, or the last."""
SILENT_ON_CPU_S = 120.0
"""For a job that has stopped logging, and keeps only a core busy."""
WORKED_FROM_S = 2.5
"""Less is only a start-up, and its pauses say nothing of the job's rhythm."""
BRIEFLY_WORKED_FROM_S = 0.5
"""Enough where stacks show that it stands still."""
PAUSE_RATIO = 2.0
"""A hang is this many times as long as any pause that the job came back from."""
ENDS_WITHIN_STEPS = 4
RESTING_CPU_BELOW = 10
STANDING_FROM = 0.9
"""The share of a thread's samples that lie in one place, or two."""
