"""The parts of the reader of PyTorch profiler traces. Kineto is the library that writes them."""
