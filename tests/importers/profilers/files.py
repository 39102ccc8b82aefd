"""Captured profiles, and synthetic ones for the formats of which no real file is at hand."""

import json
import sqlite3
from contextlib import closing

from gputui.model.kernels import Work
from tests.support.shared import CAPTURES

SAXPY = "saxpy(int, float, const float *, float *)"


def captured(name):
    return (CAPTURES / "h100" / name).read_bytes().decode()


def launches(timeline, work=Work.KERNEL):
    """Operation, start, end and bytes of each, in order of start."""
    log = timeline.kernels
    found = [
        (log.operations[which], int(start), int(end), None if size < 0 else int(size))
        for (_, kind), track in log.tracks.items()
        if kind is work
        for which, start, end, size in zip(*track.rows[:3], track.rows.all_sizes(), strict=True)
    ]
    return sorted(found, key=lambda launch: launch[1])


def totals(timeline, *works):
    """Count and nanoseconds by name, with the most time first."""
    works = works or (Work.KERNEL,)
    entries = [
        (it.name, 1, end - start) for w in works for it, start, end, _ in launches(timeline, w)
    ]
    entries += [
        (it.operation.name, it.launches, it.total_ns)
        for it in timeline.kernels.untimed
        if it.operation.work in works
    ]
    found = {}
    for name, number, ns in entries:
        before, time = found.get(name, (0, 0))
        found[name] = before + number, None if None in (ns, time) else time + ns
    return dict(sorted(found.items(), key=lambda item: -(item[1][1] or 0)))


def summed(by_name):
    """Launches, names and nanoseconds."""
    numbers, times = zip(*by_name.values(), strict=True)
    return sum(numbers), len(by_name), None if None in times else sum(times)


def ranges(timeline):
    return [
        (it.name, round(it.start * 1e9), round(it.end * 1e9)) for it in timeline.labels.values()
    ]


def ncu_details(*metrics, kernel="k", section="GPU Speed Of Light Throughput"):
    """One launch, from the label, unit and value of each metric."""
    heading = "ID", "Process ID", "Kernel Name", "Block Size", "Grid Size", "Section Name"
    rows = [(*heading, "Metric Name", "Metric Unit", "Metric Value")]
    rows += [("0", "7", kernel, "(256, 1, 1)", "(80, 2, 1)", section, *it) for it in metrics]
    return "".join(",".join(f'"{cell}"' for cell in row) + "\n" for row in rows)


def trace(*events, **about):
    return json.dumps({"schemaVersion": 1, **about, "traceEvents": list(events)}, indent=1)


def event(category, name, start, duration, **args):
    return {"ph": "X", "cat": category, "name": name, "ts": start, "dur": duration, "args": args}


ROCPROF_KERNELS = """\
"Kind","Agent_Id","Queue_Id","Dispatch_Id","Kernel_Id","Kernel_Name","Start_Timestamp",\
"End_Timestamp","Workgroup_Size_X","Workgroup_Size_Y","Workgroup_Size_Z","Grid_Size_X",\
"Grid_Size_Y","Grid_Size_Z"
"KERNEL_DISPATCH","Agent 5",1,2,11,"add(float*, int).kd",9007199254749001,9007199254749502,64,1,1,\
1000,4,1
"KERNEL_DISPATCH","Agent 4",2,1,11,"add(float*, int).kd",9007199254741001,9007199254743002,64,1,1,\
1024,4,1
"""
ROCPROF_COUNTERS = """\
Dispatch_Id,Agent_Id,Grid_Size,Kernel_Name,Workgroup_Size,VGPR_Count,Counter_Name,Counter_Value,\
Start_Timestamp,End_Timestamp
1,Agent 4,4096,"add(float*, int)",64,8,VALUBusy,12.500000,9007199254741001,9007199254743002
1,Agent 4,4096,"add(float*, int)",64,8,MemUnitBusy,91.000000,9007199254741001,9007199254743002
1,Agent 4,4096,"add(float*, int)",64,8,SQ_WAVES,40.000000,9007199254741001,9007199254743002
1,Agent 4,4096,"add(float*, int)",64,8,SQ_WAVES,24.000000,9007199254741001,9007199254743002
1,Agent 4,4096,"add(float*, int)",64,8,L2CacheHit,-nan,9007199254741001,9007199254743002
"""
ROCPROF_JSON = """{"traceEvents":[{}
,{"args":{"name":"CPU HIP API"},"ph":"M","pid":2,"name":"process_name"}
,{"args":{"name":"GPU2"},"ph":"M","pid":8,"name":"process_name"}
,{"ph":"X","name":"hipMalloc","pid":"2","ts":"1","dur":"5","args":{"BeginNs":"1000","EndNs":"6000"}}
,{"ph":"X","name":"add","pid":"8","tid":"1","ts":"7","dur":"2",
  "args":{"KernelName":"add(int) [clone .kd]","BeginNs":"7100","EndNs":"9350"}}
]}"""

ATP = """\
TraceFileVersion=3.2
ProfilerVersion=5.6.7262
Application=C:\\Users\\me\\blur.exe
ApplicationArgs=--token=hunter2
EnvVar=PASSWORD=hunter2
=====CodeXL ocl API Trace Output=====
4100
1
CL_SUCCESS = clEnqueueNDRangeKernel ( 0x10;0x30;2;NULL;[1024,512];[16,16];0;NULL;NULL )
=====CodeXL ocl Timestamp Output=====
4100
7
0    clGetPlatformIDs        1000     1100
42   clEnqueueWriteBuffer    2000     2100     4596  CL_COMMAND_WRITE_BUFFER    2010  2020  2200  \
2900  1   0x10   0   0x20   Radeon RX Vega   4096
54   clEnqueueNDRangeKernel  3000     3100     4592  CL_COMMAND_NDRANGE_KERNEL  3010  3020  3200  \
8200  1   0x10   0   0x20   Radeon RX Vega   0x30   blur      {1024,512}     {16,16}
54   clEnqueueNDRangeKernel  3200     3300     4592  CL_COMMAND_NDRANGE_KERNEL  3210  3220  8300  \
9300  1   0x10   0   0x20   Radeon RX Vega   0x30   blur      {1024}     {NULL}
54   clEnqueueNDRangeKernel  3400     3500     4592  CL_COMMAND_NDRANGE_KERNEL  0     0     0     \
0     1   0x10   0   0x20   Radeon RX Vega   0x30   blur      {1024}     {NULL}
54   clEnqueueNDRangeKernel  3600     3700
57   clEnqueueMarker         3800     3900     4606  CL_COMMAND_MARKER          3810  3820  9300  \
9310  1   0x10   0   0x20   Radeon RX Vega
=====Perfmarker Output=====
4100
5
clBeginPerfMarker   whole&nbsp;frame   1500   Old Group Name
clBeginPerfMarker   unnamed            2950   Default
clEndPerfMarkerEx   9400   blur&comma;&nbsp;twice   Filters
clEndPerfMarker     9500
clBeginPerfMarker   never              9600   Default
4101
1
clEndPerfMarker     9700
=====ocl Stack Trace Output=====
4100
1
clGetPlatformIDs main 12 blur.cpp
"""
HSA_ATP = """\
TraceFileVersion=3.2
=====hsa Timestamp Output=====
4100
2
3    hsa_init                   1000   1100
120  hsa_amd_memory_async_copy  1200   1300   1400   1900
=====hsa Kernel Timestamp Output=====
2
void sum<int&comma; 4>(int*)   0x7f00   2000   2600   gfx900   0x1a0   0   1   2   0   {header=5378}
                                      gfx900   0x1a0   0   1   3   1   {HSA_PACKET_TYPE_BARRIER_AND}
"""
RCP_COUNTERS = """\
#ProfileFileVersion=3.2
#API=OpenCL
#ListSeparator=,
Method, ExecutionOrder, ThreadID, CallIndex, GlobalWorkSize, WorkGroupSize, Time, LocalMemSize, \
VGPRs, SGPRs, VALUBusy, MemUnitBusy, FetchSize, WriteSize
scale__k1_gfx900, 1, 4100, 31, { 1048576  1  1}, {  256  1  1}, 0.25000, 512, 8, 24, 12.50, 91.25, \
4096.00, 4096.00
scale__k1_gfx900, 2, 4100, 32, { 1048576  1  1}, NULL,  1.250, 512, 8, 24, NA, 91.25, 4096.00, 0.00
"""

_INTEL = "GpuTime[ns],GpuBusy[%],EuActive[%],EuStall[%],GtiReadThroughput[bytes],\
GtiWriteThroughput[bytes],QueryBeginTime[ns],ContextId,"
_GEMM = "gemm<int, 2>[SIMD32 {2; 512; 1} {256; 1; 1}]"
ONEPROF = {
    "raw": f"""== Raw Metrics ==

SubDeviceId,{_INTEL}
0,1000000,0,0,0,0,0,4000000,32,
0,1000000,100,80,15,3000,1000,5000000,32,
0,3000000,100,40,55,3000,1000,6000000,32,
""",
    "intervals": f"""== Raw Kernel Intervals ==

Kernel,SubDeviceId,Time[ns],Start[ns],End[ns],
{_GEMM},0,3900000,5050000,8950000,
""",
    "sampled": f"""== Kernel Metrics ==

Kernel,SubDeviceId,{_INTEL}
{_GEMM},0,1000000,100,80,15,3000,1000,5000000,32,
{_GEMM},0,3000000,100,40,55,3000,1000,6000000,32,
""",
    "aggregated": f"""== Aggregated Kernel Metrics ==

Kernel,SubDeviceId,KernelTime[ns],{_INTEL}
{_GEMM},0,3900000,4000000,100,50,45,6000,2000,5000000,32,
""",
}
_XE = "GpuTime[ns], XVE_ACTIVE[%], GPU_MEMORY_BYTE_READ[bytes], GPU_MEMORY_BYTE_WRITE[bytes]"
UNITRACE_METRICS = f"""
=== Device #1 Metrics ===

Kernel, GlobalInstanceId, {_XE}
"{_GEMM}", 1, 100, 20, 200, 10
"{_GEMM}", 1, 300, 100, 560, 30

"NoKernel", 9000, 700, 0, 0, 0
"""
UNITRACE_SECTIONS = f"""
=== Device #1 Metrics ===

Kernel, GlobalInstanceId
"{_GEMM}", 1
{_XE}
100, 20, 200, 10
300, 100, 560, 30
"""
UNITRACE_TEXT = f"""\
Thread 7 Device 59 : "{_GEMM}" [ns] 10 (append) 20 (submit) 30 (start) 430 (end)
=== Device Timing Summary ===
== L0 Backend ==
  Kernel,  Calls,  Time (ns),  Time (%),  Average (ns),  Min (ns),  Max (ns)
  "gemm<int, 2>",  1,  400,  80.0,  400,  400,  400
  "zeCommandListAppendMemoryFill(D)",  2,  100,  20.0,  50,  40,  60
"""
UNITRACE_JSON = f"""{{ "traceEvents":[
{{"ph": "X", "tid": 7, "pid": 7, "name": "zeInit", "cat": "cpu_op", "ts": 1.5, "dur": 2}},
{{"ph": "X", "tid": 4294967295, "pid": 4294967295, "name": "Tile #0: {_GEMM}", "cat": "gpu_op", \
"ts": 1768471207000001.250000, "dur": 2.001000, "args": {{"id": "1"}}}},
{{"ph": "X", "tid": 4294967294, "pid": 4294967295, "cat": "gpu_op", "ts": 1768471207000009, \
"name": "zeCommandListAppendMemoryCopy(D2M)[64]", "dur": 1, "args": {{"id": "2"}}}},
"""

_ROCPD = """
CREATE TABLE rocpd_info_agent (type, absolute_index, type_index, name, product_name);
INSERT INTO rocpd_info_agent VALUES ('CPU', 0, 0, 'EPYC', 'EPYC'),
    ('GPU', 2, 0, 'gfx942', 'MI300X'), ('GPU', 3, 1, 'gfx942', 'MI300X');
CREATE TABLE dispatches (name, agent_abs_index, pid, stream_id, start, end, grid_x, grid_y, grid_z,
    workgroup_x, workgroup_y, workgroup_z);
INSERT INTO dispatches VALUES ('add(int)', 3, 70, 5, 9007199254741001, 9007199254743002, 1024, 4, 1,
    64, 1, 1);
CREATE VIEW kernels AS SELECT * FROM dispatches;
CREATE TABLE memory_copies (name, start, end, size, src_agent_abs_index, dst_agent_abs_index);
INSERT INTO memory_copies VALUES ('MEMORY_COPY_DEVICE_TO_HOST', 9007199254744000, 9007199254745000,
    4096, 3, 0);
CREATE TABLE regions (category, name, start, end, extdata);
INSERT INTO regions VALUES ('HIP_RUNTIME_API', 'hipMalloc', 1, 2, '{}'),
    ('MARKER_CORE_RANGE_API', 'roctxThreadRangeA', 9007199254740000, 9007199254746000,
    '{"message": "step"}');
CREATE TABLE sample_regions (category, name, start, end, extdata);
INSERT INTO sample_regions VALUES ('MARKER_CORE_API', 'roctxMarkA', 9007199254747000,
    9007199254747000, '{"message": "done"}');
CREATE TABLE counters_collection (dispatch_id, kernel_name, agent_abs_index, counter_name, value,
    start, end, vgpr_count);
INSERT INTO counters_collection VALUES
    (1, 'add(int)', 3, 'VALUBusy', 85.125, 9007199254741001, 9007199254743002, 8),
    (1, 'add(int)', 3, 'SQ_WAVES', 64.0, 9007199254741001, 9007199254743002, 8);
"""


def write_database(path, more=""):
    """With the views and columns of rocprofv3's that gputui reads."""
    with closing(sqlite3.connect(path)) as database:
        database.executescript(f"PRAGMA synchronous = OFF; {_ROCPD} {more}")
    return path


NSYS_TRACE = """\
Processing [run.sqlite] with [cuda_gpu_trace.py]...
Start (ns),Duration (ns),CorrId,GrdX,GrdY,GrdZ,BlkX,BlkY,BlkZ,Bytes (MB),SrcMemKd,DstMemKd,Device,\
Strm,Name
100,800,1,,,,,,,4.194,Pageable,Device,NVIDIA L4 (1),7,[CUDA memcpy Host-to-Device]
950,40,2,,,,,,,0.000,Device,,NVIDIA L4 (1),7,[CUDA memset]
1000,4000,3,8,2,1,64,1,1,None,None,None,NVIDIA L4 (1),7,"k(int, int)"

Processing [run.sqlite] with [nvtx_pushpop_trace.py]...
Start (ns),End (ns),Duration (ns),Name,PID,TID,Lvl,RangeId
50,6050,6000,:step,9,9,0,1

Processing [run.sqlite] with [another.py]...
Some,Other,Table
1,2,3
"""
NSYS_SUMMARIES = """\
Time (%),Total Time (ns),Num Calls,Min (ns),Max (ns),Name
100.0,7000,2,3000,4000,cudaLaunchKernel

Time (%),Total Time (ns),Instances,Min (ns),Max (ns),Style,Range
100.0,8000,1,8000,8000,PushPop,:step

Time (%),Total Time (ns),Instances,Min (ns),Max (ns),Name
100.0,900,2,400,500,k

Time (%),Total Time (ns),Count,Min (ns),Max (ns),Operation
100.0,100,1,100,100,[CUDA memcpy DtoH]

Total (MB),Count,Min (MB),Max (MB),Operation
4.000,1,4.000,4.000,[CUDA memcpy DtoH]

Time (%),Total Time (ns),Instances,Min (ns),Max (ns),Category,Operation
87.5,7000,2,3000,4000,CUDA_API,cudaLaunchKernel
11.2,900,2,400,500,CUDA_KERNEL,k
1.3,100,1,100,100,MEMORY_OPER,[CUDA memcpy DtoH]
"""
