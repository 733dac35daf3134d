#pragma once

#include "app/process/ChildProcess.h"

namespace halfwise {

/// Halfwise's Python worker for one model, which keeps its imports and the loaded model from one request to the next.
/// The process starts when it is first needed, and again after it has died. Use it from one thread at a time.
class PythonProcess
{
public:
    PythonProcess();
    ~PythonProcess();

    /// Sends a request, and returns the result. The first request names the interpreter under "python". A cancellation
    /// ends the process.
    Json ask(const OrderedJson& request, const Progress& progress, const PartListener& onPart = {});
    /// Like `ask`, but a cancellation returns at once and leaves Python to wind the request up.
    Json askAndKeepAlive(const OrderedJson& request, const Progress& progress, const PartListener& onPart = {});
    /// Starts the process with a request whose result nobody needs, unless it has been started before.
    void warmUp(const OrderedJson& request);

    /// Starts a spare process that imports PyTorch, unless there is one. The next model to need Python takes it.
    static void startSpare(const std::string& interpreter);

private:
    class Child;

    /// Starts or takes a process unless one is running.
    void start(const std::string& interpreter);
    Json exchange(const OrderedJson& request, const Progress& progress, const PartListener& onPart, bool keepsAlive);
    Json await(const Progress& progress, const PartListener& onPart, bool keepsAlive);

    std::unique_ptr<Child> m_child;
};

/// Starts Python for one request, and returns the result.
Json askPython(const OrderedJson& request, const Progress& progress, const PartListener& onPart = {});

} // namespace halfwise
