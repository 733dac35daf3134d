halfwise_library(engine
    SOURCES BoundaryRecord.cpp Check.cpp Comparison.cpp CudaAutocast.cpp Devices.cpp Executor.cpp HarmCheck.cpp
            Heap.cpp Instruction.cpp Invocation.cpp MemoryBudget.cpp Operands.cpp OperationErrors.cpp OperatorTraits.cpp
            OwnErrors.cpp PlannedModel.cpp PlannedWeights.cpp ProgramFile.cpp ReferencePass.cpp Run.cpp RunCache.cpp
            Choices.cpp CudaAccumulation.cpp ScanOnce.cpp Scanner.cpp SizeArithmetic.cpp Tensors.cpp Watcher.cpp WeightStore.cpp
            search/ClassScores.cpp search/Prober.cpp search/SearchPasses.cpp
            training/BufferWatcher.cpp training/BufferWrites.cpp training/Refusals.cpp training/WideBuffer.cpp
            training/GradientWatcher.cpp training/Optimizer.cpp training/Trainee.cpp training/Training.cpp
    PUBLIC halfwise::report
    PRIVATE LibTorch::LibTorch OpenMP::OpenMP_CXX)

# What a GPU needs and a CPU can test. Only the launch on LibTorch's stream needs CUDA.
target_sources(halfwise_engine PRIVATE AtenScanner.cpp DeviceFailure.cpp KernelScanner.cpp SelfTest.cpp)
if(TARGET halfwise::gpu AND LIBTORCH_HAS_CUDA)
    target_sources(halfwise_engine PRIVATE CudaScanner.cpp)
    target_link_libraries(halfwise_engine PRIVATE halfwise::gpu)
else()
    target_sources(halfwise_engine PRIVATE NoCudaScanner.cpp)
endif()
