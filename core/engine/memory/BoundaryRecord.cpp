#include "core/engine/memory/BoundaryRecord.h"

namespace halfwise {

void BoundaryRecord::step(Executor& executor, StepObserver* observer)
{
    const std::size_t index = executor.position();
    const std::vector<std::size_t>& operands = executor.program().steps[index].operands;
    if (const Instruction* instruction = executor.compiled().instructions[index].get();
        m_isWhole && instruction && instruction->writes() && instruction->destinationOperand() < operands.size()) {
        for (const at::Tensor& destination : tensorsIn({executor.slot(operands[instruction->destinationOperand()])}))
            preserve(destination);
    }
    executor.runUntil(index + 1, observer);
    for (const auto& [position, tensor] : executor.passed()) {
        if (m_isWhole)
            m_steps[index][position] = keep(tensor);
    }
    if (!m_isWhole) {
        m_kept.clear();
        m_share.resize(0);
    }
}

std::size_t BoundaryRecord::keep(const at::Tensor& tensor)
{
    m_isWhole = m_isWhole && tensor.has_storage();
    if (!m_isWhole)
        return 0;
    const auto [sharers, isNew] = m_byStorage.try_emplace(storageOf(tensor));
    if (isNew)
        grow(tensor.storage().nbytes());
    for (auto earlier = sharers->second.rbegin(); earlier != sharers->second.rend(); ++earlier) {
        if (m_kept[*earlier].values.is_same(tensor))
            return *earlier;
    }
    sharers->second.push_back(m_kept.size());
    m_kept.push_back({tensor, tensor._version()});
    return sharers->second.back();
}

void BoundaryRecord::preserve(const at::Tensor& destination)
{
    const auto sharers = m_byStorage.extract(storageOf(destination));
    if (!sharers || !m_isWhole)
        return;
    m_share.resize(bytes() - std::min<std::uint64_t>(bytes(), destination.storage().nbytes()));
    for (const std::size_t index : sharers.mapped()) {
        auto& [values, version] = m_kept[index];
        m_isWhole = m_isWhole && values._version() == version;
        grow(values.nbytes());
        if (!m_isWhole)
            return;
        // The copy has the element order in which a comparison would read the original.
        values = values.clone(values.is_non_overlapping_and_dense() ? at::MemoryFormat::Preserve
                                                                    : at::MemoryFormat::Contiguous);
        version = values._version();
    }
}

void BoundaryRecord::grow(std::uint64_t more)
{
    m_isWhole = m_isWhole && bytes() + more <= m_limit && m_store.makeRoom(more);
    if (m_isWhole)
        m_share.resize(bytes() + more);
}

bool BoundaryRecord::close(const std::vector<at::Tensor>& outputs, std::uint64_t otherBytes)
{
    for (const at::Tensor& output : outputs)
        keep(output);
    grow(otherBytes);
    // A write that no schema announced shows as a new version of the tensor.
    return m_isWhole && std::all_of(m_kept.begin(), m_kept.end(),
                                    [](const Kept& kept) { return kept.values._version() == kept.version; });
}

Executor::Passed BoundaryRecord::passedAt(std::size_t step) const
{
    Executor::Passed passed;
    if (const auto known = m_steps.find(step); known != m_steps.end()) {
        for (const auto& [position, index] : known->second)
            passed[position] = m_kept[index].values;
    }
    return passed;
}

} // namespace halfwise
