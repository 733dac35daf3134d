#include "core/training/TrainingTotals.h"

namespace halfwise {

void TrainingTotals::add(const StepDetail& detail, double scale)
{
    m_modules.resize(std::max(m_modules.size(), detail.backward.size()));
    for (std::size_t index = 0; index < detail.backward.size(); ++index) {
        const ModuleTraining& step = detail.backward[index];
        Entry& entry = m_modules[index];
        entry.sums.merge(step);
        entry.largestGradient =
            std::max(entry.largestGradient, std::max(step.parameters.absMax, step.activations.absMax) / scale);
    }
}

std::vector<ModuleTotals> TrainingTotals::modules(const ModuleTree& tree) const
{
    std::vector<ModuleTotals> totals;
    for (std::size_t index = 0; index < tree.modules().size(); ++index) {
        const std::string& path = tree.modules()[index].path;
        const GradientProfile gradients =
            index < m_modules.size() ? m_modules[index].sums.gradients() : GradientProfile();
        if (gradients.count == 0)
            totals.push_back({path});
        else
            totals.push_back({path, gradients.dtype, m_modules[index].largestGradient, gradients.flushedShare(),
                              updatesOf(index).lostShare()});
    }
    return totals;
}

} // namespace halfwise
