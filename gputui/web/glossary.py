"""The words of a page, for a reader who has nothing else."""

from gputui.analysis.diagnosis import Verdict

MEANINGS = {
    Verdict.IDLE: "Nothing runs on the GPU, or only a desktop",
    Verdict.HOST_BOUND: "The GPU waits for the CPU, disk or network",
    Verdict.LAUNCH_BOUND: "Each kernel ends before the program has started the next",
    Verdict.UNDERFILLED: "The GPU is always busy, but with few of its cores",
    Verdict.TRANSFER_BOUND: "Copies to and from the GPU take more time than its work",
    Verdict.MEMORY_BOUND: "The speed of the GPU's memory is the limit",
    Verdict.COMPUTE_BOUND: "The speed of the GPU's arithmetic is the limit",
    Verdict.BALANCED: "The GPU is full, with no single limit",
    Verdict.BUSY: "The GPU works, and its counters cannot say more",
}
LOAD_IN_BRIEF = (
    "Utilisation is the share of time in which the GPU ran anything, however small. SM activity is "
    "the share of its cores, the streaming multiprocessors or SMs, that had work."
)
TERMS = {
    "Utilisation": "The share of time in which any kernel ran, however small. Also Util, or busy",
    "SM": "A streaming multiprocessor, one of the GPU's cores. SM activity is the share with work",
    "Kernel": "A function that a program runs on the GPU",
    "Tensor": "The share of time in which the tensor cores, which multiply matrices, worked",
    "DRAM": "Traffic to the GPU's memory, as a share of its peak",
    "Framebuffer": "The GPU's memory",
    "Host": "The machine that the GPU is in",
    "Throttled": "The GPU lowered its clock, to stay within its limit of power or heat",
    "Verdict": "What limits a GPU, judged from its counters",
    "Phase": "A stretch of time in which the load stayed alike",
    "Label": "A name that a person or a program gave to a stretch of time. A mark names a moment",
    "Range": "The time that a verdict is about: the whole report, or the chosen phase or label",
    "Band": "Around a line that is the mean of many samples: their least and most",
    "Held idle": "A job has taken the GPU, and does no work on it",
    "XID": "The NVIDIA driver's number for an error",
    "p95": "The value that was not exceeded for 95% of the time",
}
