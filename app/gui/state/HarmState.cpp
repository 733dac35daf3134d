#include "app/gui/state/HarmState.h"

#include "app/gui/state/QtText.h"

namespace halfwise {

void HarmState::reset()
{
    m_result.reset();
    m_modules.clear();
    m_shares.clear();
}

void HarmState::setResult(HarmResult result)
{
    reset();
    m_result = std::make_unique<const HarmResult>(std::move(result));
    const HarmReport& harms = m_result->report;
    for (const LayerHarm& layer : harms.layers)
        m_modules.push_back(m_modelState.tree()->findModule(layer.path).value_or(ModuleTree::kRoot));
    m_shares.resize(m_modules.size());
    for (std::size_t format = 0; format < harms.formats.size(); ++format) {
        const double total = harms.totalOf(format).harm;
        for (std::size_t layer = 0; layer < m_shares.size(); ++layer) {
            const double harm = harms.layers[layer].effects[format].value_or(FormatEffect()).harm;
            m_shares[layer] = std::fmax(m_shares[layer], std::isfinite(harm) ? harm / total : HUGE_VAL);
        }
    }
    emit changed();
}

QString HarmState::staleness() const
{
    if (!m_result)
        return {};
    if (!m_result->provenance.matches(m_settings.run()))
        return tr("The settings have changed since this estimate.");
    for (std::size_t layer = 0; layer < m_modules.size(); ++layer) {
        const LayerHarm& measured = report()->layers[layer];
        const auto weight =
            m_modelState.tree()->findTensor(measured.path.empty() ? "weight" : measured.path + ".weight");
        if (weight && measured.dtype != m_plan.resolution().tensors[*weight])
            return tr("The layers' dtypes have changed since this estimate.");
    }
    for (const LowBitFormat& format : m_plan.formatLanes()) {
        if (std::ranges::count(report()->formats, Precision(format)) == 0)
            return tr("This estimate lacks %1.").arg(qt(format.name()));
    }
    return {};
}

std::vector<std::size_t> HarmState::layersIn(std::size_t module) const
{
    std::vector<std::size_t> layers;
    for (std::size_t layer = 0; layer < m_modules.size(); ++layer) {
        if (m_modelState.tree()->isWithin(m_modules[layer], module))
            layers.push_back(layer);
    }
    return layers;
}

std::optional<std::size_t> HarmState::worstLayerIn(std::size_t module) const
{
    const std::vector<std::size_t> layers = layersIn(module);
    if (layers.empty())
        return std::nullopt;
    return std::ranges::max(layers, {}, [this](std::size_t layer) { return m_shares[layer]; });
}

std::optional<std::size_t> HarmState::plannedFormatOf(std::size_t layer) const
{
    const std::vector<Precision>& formats = report()->formats;
    const auto found =
        std::ranges::find(formats, m_plan.resolution().precisionOf(*m_modelState.tree(), moduleOf(layer)));
    return found == formats.end() ? std::nullopt : std::optional<std::size_t>(found - formats.begin());
}

std::optional<double> HarmState::plannedHarm() const
{
    double harm = 0;
    std::size_t count = 0;
    for (std::size_t layer = 0; layer < m_modules.size(); ++layer) {
        if (const std::optional<std::size_t> format = plannedFormatOf(layer)) {
            harm += report()->layers[layer].effects[*format].value_or(FormatEffect()).harm;
            ++count;
        }
    }
    return count > 0 && count == m_plan.resolution().formats.size() ? std::optional(harm) : std::nullopt;
}

} // namespace halfwise
