// Jobs without Python: cuda_jobs NAME SECONDS [fixed]. They speak as timing.py does.
#include <cuda_runtime.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

const int SIDE = 8192;
const size_t CELLS = size_t(SIDE) * SIDE, BYTES = CELLS * sizeof(float);

__global__ void diffuse(const float4 *from, float4 *to) {
    const int across = SIDE / 4;
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y + 1, at = y * across + x;
    float4 up = from[at - across], here = from[at], down = from[at + across];
    float left = from[at - 1].w, right = from[at + 1].x;
    to[at] = make_float4(
        (up.x + down.x + left + here.y) / 4, (up.y + down.y + here.x + here.z) / 4,
        (up.z + down.z + here.y + here.w) / 4, (up.w + down.w + here.z + right) / 4);
}

static double now() {
    using namespace std::chrono;
    return duration<double>(system_clock::now().time_since_epoch()).count();
}

static void check(cudaError_t status) {
    if (status == cudaSuccess) return;
    fprintf(stderr, "%s\n", cudaGetErrorString(status));
    exit(1);
}

int main(int argc, char **argv) {
    std::string name = argv[1];
    double seconds = atof(argv[2]);
    bool fixed = argc > 3;
    const char *gate = getenv("SUITE_GATE");
    setvbuf(stdout, nullptr, _IOLBF, 0);
    std::vector<float> field(CELLS), sorted;
    for (float &cell : field) cell = rand() / float(RAND_MAX);
    puts("suite: {\"state\": \"ready\"}");
    while (gate && access(gate, F_OK)) usleep(10000);

    float4 *a, *b;
    float *frame = field.data();
    check(cudaMalloc(&a, BYTES));
    check(cudaMalloc(&b, BYTES));
    check(cudaMemcpy(a, frame, BYTES, cudaMemcpyHostToDevice));
    check(cudaMemcpy(b, frame, BYTES, cudaMemcpyHostToDevice));
    if (name == "cuda_pageable_frames" && fixed) check(cudaMallocHost(&frame, BYTES));

    std::vector<double> times;
    auto is_done = [&] { return now() - times[0] > seconds || (gate && access(gate, F_OK)); };
    for (int step = 0; step < 3 || !is_done(); step++) {
        for (int sweep = 0; sweep < 60; sweep++) {
            diffuse<<<dim3(SIDE / 4 / 256, SIDE - 2), 256>>>(a, b);
            std::swap(a, b);
        }
        check(cudaGetLastError());
        check(cudaDeviceSynchronize());
        if (name == "cuda_pageable_frames") {
            check(cudaMemcpy(frame, a, BYTES, cudaMemcpyDeviceToHost));  // cause
            check(cudaMemcpy(a, frame, BYTES, cudaMemcpyHostToDevice));  // cause
        }
        if (name == "cuda_sorts_on_host" && !(fixed && step % 1000)) {
            sorted.assign(field.begin(), field.begin() + 400000);
            std::sort(sorted.begin(), sorted.end());  // cause
        }
        if (step >= 2) times.push_back(now());
        if (step == 2) printf("suite: {\"state\": \"running\", \"pid\": %d}\n", getpid());
    }
    std::string steps;
    for (double time : times) steps += (steps.empty() ? "" : ", ") + std::to_string(time);
    printf("suite: {\"state\": \"done\", \"rate\": %f, \"samples\": 1, \"steps\": [%s]}\n",
           (times.size() - 1) / (times.back() - times[0]), steps.c_str());
}
