// traced_program MODE [COUNT]: a plain CUDA program whose launches are known in advance.
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <nvtx3/nvToolsExt.h>
#include <string>
#include <thread>
#include <unistd.h>
#include <vector>

__global__ void saxpy(int n, float a, const float *x, float *y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
}

template <int Degree, class T> __global__ void horner(T *y) {
    T x = y[threadIdx.x], sum = 0;
    for (int power = 0; power < Degree; power++) sum = sum * x + 1;
    if (sum < 0) y[0] = sum;
}

__global__ void tiny() {}

__global__ void spin(long long cycles) {
    for (long long start = clock64(); clock64() - start < cycles;) {}
}

static void launch_tiny(int count, cudaStream_t stream = 0) {
    while (count--) tiny<<<1, 1, 0, stream>>>();
    cudaStreamSynchronize(stream);
}

static void compute() {
    const int n = 1 << 24;
    std::vector<float> host(n, 0.25f);
    float *x, *y;
    cudaMalloc(&x, n * 4), cudaMalloc(&y, n * 4);
    cudaMemcpy(x, host.data(), n * 4, cudaMemcpyHostToDevice);
    cudaMemset(y, 0, n * 4);
    nvtxRangePushA("axpy");
    for (int round = 0; round < 4; round++) saxpy<<<n / 256, 256>>>(n, 0.5f, x, y);
    cudaDeviceSynchronize();
    nvtxRangePop();
    for (int round = 0; round < 3; round++) horner<512><<<dim3(64, 32), 128>>>(y);
    cudaMemcpy(host.data(), y, 4, cudaMemcpyDeviceToHost);
    printf("%g\n", host[0]);
}

int main(int words, char **word) {
    nvtxMarkA("before CUDA");
    std::string mode = word[1];
    int count = words > 2 ? atoi(word[2]) : 0;
    cudaStream_t stream;
    cudaStreamCreate(&stream);
    if (mode == "compute" || mode == "reset") compute();
    if (mode == "reset") cudaDeviceReset();
    if (mode == "threads") {
        std::vector<std::thread> threads;
        for (int n = 0; n < 8; n++) threads.emplace_back(launch_tiny, count, cudaStreamPerThread);
        for (auto &thread : threads) thread.join();
    }
    if (mode == "graph") {
        cudaGraph_t graph;
        cudaGraphExec_t ready;
        cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
        for (int node = 0; node < 500; node++) tiny<<<1, 1, 0, stream>>>();
        cudaStreamEndCapture(stream, &graph);
        cudaGraphInstantiateWithFlags(&ready, graph, 0);
        usleep(300000);
        while (count--) cudaGraphLaunch(ready, stream);
        cudaStreamSynchronize(stream);
    }
    if (mode == "crash") launch_tiny(count), usleep(500000), raise(SIGSEGV);
    if (mode == "unfinished") launch_tiny(count), spin<<<1, 1>>>(1LL << 28);
    // For each line of input, prints the seconds that a launch takes.
    for (char line[64]; mode == "serve" && fgets(line, sizeof line, stdin); fflush(stdout)) {
        auto start = std::chrono::steady_clock::now();
        launch_tiny(100000);
        std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
        printf("%g\n", taken.count() / 100000);
    }
    return cudaGetLastError() ? 1 : mode == "serve" ? 0 : 3;
}
