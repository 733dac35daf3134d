#include "core/probe/StepTotals.h"

#include "core/numeric/Masks.h"

namespace halfwise::probe {
namespace {

using Role = StepPart::Role;

std::size_t slotOf(std::size_t module, Role role)
{
    return module * static_cast<std::size_t>(Role::Count) + static_cast<std::size_t>(role);
}

std::size_t binOf(double magnitude)
{
    return magnitudeBits(magnitude) >> kFp32MantissaBits;
}

} // namespace

StepTotals::Entry& StepTotals::entryOf(std::size_t module, Role role)
{
    const std::size_t slot = slotOf(module, role);
    m_numbers.resize(std::max(m_numbers.size(), slot + 1));
    if (m_numbers[slot] == 0) {
        m_entries.emplace_back().totals = {static_cast<std::uint32_t>(module), role};
        m_numbers[slot] = static_cast<std::uint32_t>(m_entries.size());
    }
    return m_entries[m_numbers[slot] - 1];
}

StepTotals::Entry& StepTotals::add(std::size_t module, Role role, DType dtype, const Statistics& values)
{
    Entry& entry = entryOf(module, role);
    StepPart::Totals& totals = entry.totals;
    totals.dtype = std::min(totals.dtype, dtype);
    totals.count += values.count;
    totals.zeros += values.zeros;
    totals.infinities += values.infinities;
    totals.nans += values.nans;
    totals.absMax = std::max(totals.absMax, values.absMax());
    totals.smallest = std::min(totals.smallest, values.smallest);
    totals.squares += values.squares;
    for (std::size_t bin = binOf(values.smallest), last = binOf(values.absMax()); bin <= last; ++bin)
        entry.exponents[bin] += values.exponents[bin];
    return entry;
}

void StepTotals::addActivations(std::size_t module, DType dtype, const Statistics& values, std::uint64_t overflow)
{
    StepPart::Totals& totals = add(module, Role::Activations, dtype, values).totals;
    totals.overflow += overflow;
    const double peak = peakWithoutMasks(values, dtype);
    if (const double headroom = limitsOf(dtype).largest / peak; peak > 0 && headroom < totals.headroom) {
        totals.headroom = headroom;
        totals.peak = peak;
        totals.nearestDType = dtype;
    }
}

void StepTotals::addGradients(std::size_t module, Role role, DType dtype, const Statistics& values, bool estimatesFlush)
{
    StepPart::Totals& totals = add(module, role, dtype, values).totals;
    if (!estimatesFlush || dtype != DType::Fp16 || values.zeros == 0)
        return;
    // Gradients are about as dense just below fp16's least magnitude as at it, and those that flush are spread evenly
    // up to half of it. Other zeros, such as a ReLU's, leave that bin empty.
    const double least = limitsOf(DType::Fp16).smallestSubnormal;
    const std::uint64_t flushed = std::min(values.zeros, values.exponents[binOf(least)]);
    const double lost = static_cast<double>(flushed) * least * least / 12;
    totals.flushed += flushed;
    if (flushed > 0)
        totals.flushedSquares +=
            lost / (lost + values.squares) * static_cast<double>(values.count - values.zeros + flushed);
}

void StepTotals::addCastToFp16(std::size_t module, const Statistics& before)
{
    StepPart::Totals& totals = entryOf(module, Role::ActivationGradients).totals;
    totals.flushed += before.fp16.flushed;
    totals.flushedSquares += ExponentHistogram::of(before.exponents).squaresOfSmallest(before.fp16.flushed) *
                             static_cast<double>(before.count - before.zeros);
}

void StepTotals::addVanished(std::size_t module, std::uint64_t count)
{
    StepPart::Totals& totals = entryOf(module, Role::ActivationGradients).totals;
    totals.flushed += count;
    totals.flushedSquares += static_cast<double>(count);
}

void StepTotals::dropParameterGradients()
{
    for (Entry& entry : m_entries) {
        if (entry.totals.role == Role::ParameterGradients)
            entry = {{entry.totals.module, entry.totals.role}};
    }
}

std::vector<StepPart::Measure> StepTotals::take()
{
    std::vector<StepPart::Measure> measures;
    measures.reserve(m_entries.size());
    for (const Entry& entry : m_entries) {
        m_numbers[slotOf(entry.totals.module, entry.totals.role)] = 0;
        measures.push_back({entry.totals, entry.totals.role == Role::Activations
                                              ? ExponentHistogram()
                                              : ExponentHistogram::of(entry.exponents)});
    }
    m_entries.clear();
    return measures;
}

} // namespace halfwise::probe
