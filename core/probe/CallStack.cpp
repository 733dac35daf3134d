#include "core/probe/CallStack.h"

namespace halfwise::probe {

CallStack& CallStack::ofThisThread()
{
    static thread_local CallStack stack;
    return stack;
}

void CallStack::push(const Frame& frame)
{
    m_frames.push_back(frame);
    m_nodes += frame.isNode ? 1 : 0;
}

CallStack::Frame CallStack::pop()
{
    if (m_frames.empty())
        return {};
    const Frame frame = m_frames.back();
    m_frames.pop_back();
    m_nodes -= frame.isNode ? 1 : 0;
    if (frame.isNode && frame.place.op)
        m_lastNode = frame.place;
    return frame;
}

void CallStack::enterCompiledCode()
{
    ++m_compiledDepth;
    if (Frame* frame = top())
        frame->ranCompiledCode = true;
}

} // namespace halfwise::probe
