#include "app/gui/formats/FormatsPanel.h"

#include "app/gui/formats/HarmMap.h"
#include "app/gui/widgets/Style.h"
#include "core/base/Text.h"

namespace halfwise {

FormatsPanel::FormatsPanel(WindowState& state, SearchController& controller, QWidget* parent)
    : QWidget(parent), m_state(state), m_controller(controller), m_status(mutedLabel()), m_layer(headingLabel({})),
      m_weightPeaks(new ChannelPlot(state.model, tr("Weight"))),
      m_inputPeaks(new ChannelPlot(state.model, tr("Inputs")))
{
    m_estimate->setObjectName("estimateNow");
    m_estimate->setText(tr("▶ Estimate"));
    m_estimate->setToolTip(
        tr("Estimates the harm of the usual formats, and those of the lanes, in each linear layer."));
    m_status->setObjectName("harmStatus");
    m_status->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Preferred);
    auto* controls = new QHBoxLayout;
    controls->addWidget(m_estimate);
    controls->addSpacing(4);
    controls->addWidget(m_status, 1);
    auto* map = new HarmMap(state.model, state.plan, state.harms, state.selection);
    m_causes = buildCauses();
    QVBoxLayout* layout = panelLayout(this, 4);
    layout->addLayout(controls);
    layout->addWidget(splitterOf(Qt::Vertical, {{map, 47}, {m_causes, 53}}), 1);

    connect(m_estimate, &QPushButton::clicked, &controller, &SearchController::estimateHarms);
    connect(map, &HarmMap::formatClicked, m_table, &FormatTable::selectFormat);
    connect(map, &HarmMap::formatDoubleClicked, this, &FormatsPanel::useFormat);
    connect(m_table, &QTableView::doubleClicked, this, &FormatsPanel::useFormat);
    connect(m_use, &QPushButton::clicked, this, &FormatsPanel::useFormat);
    connect(m_table->selectionModel(), &QItemSelectionModel::selectionChanged, this, &FormatsPanel::showChoice);
    for (const auto show : {&FormatsPanel::showStatus, &FormatsPanel::showLayer}) {
        connect(&state.model, &ModelState::opened, this, show);
        connect(&state.harms, &HarmState::changed, this, show);
        connect(&state.plan, &PlanState::changed, this, show);
    }
    connect(&state.selection, &Selection::changed, this, &FormatsPanel::showLayer);
    connect(&state.plan, &PlanState::lanesChanged, this, &FormatsPanel::showStatus);
    connect(&state.settings, &SettingsState::runChanged, this, &FormatsPanel::showStatus);
    connect(&controller.jobs(), &JobQueue::busyChanged, this, &FormatsPanel::showStatus);
    showStatus();
    showLayer();
}

QWidget* FormatsPanel::buildCauses()
{
    m_layer->setObjectName("shownLayer");
    m_layer->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Preferred);
    m_use->setObjectName("useFormat");
    m_table->setObjectName("layerFormats");
    m_weightPeaks->setObjectName("weightPeaks");
    m_inputPeaks->setObjectName("inputPeaks");
    auto* heading = new QHBoxLayout;
    heading->setContentsMargins(4, 0, 0, 0);
    heading->addWidget(m_layer, 1);
    heading->addWidget(m_use);
    auto* causes = new QWidget;
    QVBoxLayout* layout = panelLayout(causes);
    layout->setSpacing(2);
    layout->addLayout(heading);
    QSplitter* peaks = splitterOf(Qt::Vertical, {{m_weightPeaks, 50}, {m_inputPeaks, 50}});
    layout->addWidget(splitterOf(Qt::Horizontal, {{m_table, 68}, {peaks, 32}}), 1);
    return causes;
}

std::optional<std::size_t> FormatsPanel::shownLayer() const
{
    return m_state.harms.worstLayerIn(m_state.selection.module().value_or(ModuleTree::kRoot));
}

void FormatsPanel::showStatus()
{
    const HarmReport* report = m_state.harms.report();
    m_estimate->setEnabled(m_controller.canRunModel());
    QString text = m_state.harms.staleness();
    m_status->setStyleSheet(text.isEmpty() ? QString() : "color: " + severityColor(Severity::Warning).name());
    if (m_state.model.tree() && !m_state.model.canRun())
        text = tr("An estimate runs the model, and this file has none. The Weights page shows a matrix's errors.");
    if (report && text.isEmpty()) {
        if (const std::optional<double> harm = m_state.harms.plannedHarm())
            text = tr("The plan's %1 adds up to %2. ").arg(qt(report->measure()), qt(formatNumber(*harm, 2)));
        text += qt(report->notes.empty() ? "" : report->notes.back());
        if (report->notes.size() > 1)
            text += tr(" Hover for more.");
    }
    m_status->setText(text);
    m_status->setToolTip(report ? plainToolTip(report->notes) : QString());
}

void FormatsPanel::showLayer()
{
    const HarmReport* report = m_state.harms.report();
    const std::optional<std::size_t> index = shownLayer();
    m_causes->setVisible(report && !report->layers.empty());
    if (!report || !index) {
        m_layer->clear();
        m_weightPeaks->display({}, 0);
        m_inputPeaks->display({}, 0);
        m_table->display({.hint = tr("The selection holds no linear layer that can take a format.")});
        showChoice();
        return;
    }
    const LayerHarm& layer = report->layers[*index];
    const std::size_t module = m_state.harms.moduleOf(*index);
    const bool isOneOfMany = m_state.selection.module() != module;
    m_layer->setText((isOneOfMany ? tr("Suffers most: %1 (%2)") : tr("%1 (%2)"))
                         .arg(qt(moduleLabel(layer.path)), qt(formatShape(layer.shape))));
    FormatTable::Content content{{},
                                 layer.inputPeaks ? qt(report->measure()) : QString(),
                                 m_state.plan.resolution().precisionOf(*m_state.model.tree(), module),
                                 tr("None of the formats fits its width.")};
    for (std::size_t format = 0; format < report->formats.size(); ++format) {
        if (const std::optional<FormatEffect>& effect = layer.effects[format])
            content.effects.emplace_back(report->formats[format], *effect);
    }
    m_table->display(std::move(content));
    m_weightPeaks->display(layer.weightPeaks, static_cast<std::size_t>(layer.shape.at(1)));
    m_inputPeaks->display(layer.inputPeaks, static_cast<std::size_t>(layer.shape.at(1)));
    showChoice();
}

void FormatsPanel::showChoice()
{
    const std::optional<Precision> format = m_table->selectedFormat();
    const std::optional<std::size_t> layer = shownLayer();
    m_use->setText(format ? tr("Give It %1").arg(qt(format->name())) : tr("Give It a Format"));
    m_use->setEnabled(format && layer &&
                      format !=
                          m_state.plan.resolution().precisionOf(*m_state.model.tree(), m_state.harms.moduleOf(*layer)));
}

void FormatsPanel::useFormat()
{
    const std::optional<Precision> format = m_table->selectedFormat();
    if (const std::optional<std::size_t> layer = shownLayer(); layer && format)
        m_state.plan.move({{Item::Kind::Module, m_state.harms.moduleOf(*layer)}}, *format);
}

} // namespace halfwise
