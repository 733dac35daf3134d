#pragma once

#include "core/probe/Places.h"

namespace halfwise::probe {

/// The module calls and the autograd nodes that one thread is within.
class CallStack
{
public:
    struct Frame {
        bool isNode = false;
        Place place;                   ///< Of a module, only the index. Of a node, the forward operator that made it.
        bool hasGradients = false;     ///< True if autograd was recording when the node began.
        bool isOwnCode = false;        ///< True for a node that is written in Python.
        bool accumulates = false;      ///< True for the node that adds to a parameter's gradient.
        bool isDifferentiated = false; ///< True once the node's derivative has run.
        bool ranCompiledCode = false;
    };

    static CallStack& ofThisThread();

    /// Returns the innermost frame, or null.
    Frame* top() { return m_frames.empty() ? nullptr : &m_frames.back(); }
    void push(const Frame& frame);
    Frame pop();
    bool isInBackward() const { return m_nodes > 0; }
    /// Returns the place of the last node that had one.
    const Place& lastNode() const { return m_lastNode; }

    void enterCompiledCode();
    void leaveCompiledCode() { --m_compiledDepth; }
    bool isInCompiledCode() const { return m_compiledDepth > 0; }

private:
    std::vector<Frame> m_frames;
    int m_nodes = 0;
    int m_compiledDepth = 0;
    Place m_lastNode;
};

} // namespace halfwise::probe
