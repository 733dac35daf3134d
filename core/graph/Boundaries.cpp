#include "core/graph/Boundaries.h"

namespace halfwise {
namespace {

class Router
{
public:
    explicit Router(Trace& trace) : m_trace(trace) {}

    /// Returns the ID that a value has inside `call`, and adds the crossings that bring it there.
    ValueId routed(ValueId value, std::size_t call, const std::string& source)
    {
        const Value made = m_trace.values[value];
        if (made.origin == Value::Origin::Weight || made.origin == Value::Origin::Constant)
            return value;
        if (!contains(call, made.call))
            return cross(call, Value::Origin::Argument, routed(value, m_trace.calls[call].parent, source), source);
        for (std::size_t inner = made.call; inner != call; inner = m_trace.calls[inner].parent)
            value = cross(inner, Value::Origin::Result, value, m_trace.operations[made.index].source);
        return value;
    }

private:
    bool contains(std::size_t outer, std::size_t inner) const
    {
        while (inner > outer)
            inner = m_trace.calls[inner].parent;
        return inner == outer;
    }

    ValueId cross(std::size_t call, Value::Origin side, ValueId from, const std::string& source)
    {
        const auto [known, isNew] = m_crossed.try_emplace({call, from});
        if (isNew) {
            const Call& crossed = m_trace.calls[call];
            const auto position = (side == Value::Origin::Argument ? crossed.arguments : crossed.results).size();
            known->second = m_trace.addCrossing(call, side, from, {static_cast<int>(position)}, source);
        }
        return known->second;
    }

    Trace& m_trace;
    std::map<std::pair<std::size_t, ValueId>, ValueId> m_crossed;
};

} // namespace

void inferBoundaries(Trace& trace)
{
    Router router(trace);
    for (std::size_t call = 0; call < trace.calls.size(); ++call) {
        for (const Call::Item item : trace.calls[call].items) {
            if (item.isCall)
                continue;
            Operation& operation = trace.operations[item.index];
            for (ValueId& operand : operation.operands)
                operand = router.routed(operand, call, operation.source);
        }
    }
    for (ValueId& output : trace.outputs)
        output = router.routed(output, Trace::kOutside, {});
    if (trace.loss)
        trace.loss = router.routed(*trace.loss, Trace::kOutside, {});
}

} // namespace halfwise
