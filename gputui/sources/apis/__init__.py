"""What Vulkan and OpenCL see, according to `vulkaninfo` and `clinfo`."""
