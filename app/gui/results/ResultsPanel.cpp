#include "app/gui/results/ResultsPanel.h"

#include "app/gui/results/FindingsPanel.h"
#include "app/gui/widgets/StaleOverlay.h"
#include "app/gui/widgets/Style.h"
#include "app/gui/widgets/plots/CountPlot.h"
#include "app/gui/widgets/plots/LossPlot.h"
#include "app/gui/widgets/plots/RangePlot.h"

namespace halfwise {

ResultsPanel::ResultsPanel(WindowState& state, QWidget* parent) : QWidget(parent), m_state(state)
{
    m_verdict->setObjectName("verdict");
    m_pages->addWidget(buildPlaceholder());
    m_pages->addWidget(buildResults());
    QVBoxLayout* layout = panelLayout(this);
    layout->addWidget(m_verdict);
    layout->addLayout(m_pages, 1);

    connect(&state.model, &ModelState::opened, this, &ResultsPanel::refresh);
    connect(&state.run, &RunState::stalenessChanged, this, &ResultsPanel::refresh);
    connect(&state.run, &RunState::changed, this, &ResultsPanel::refresh);
    refresh();
}

QWidget* ResultsPanel::buildPlaceholder()
{
    auto* page = new QFrame;
    page->setFrameShape(QFrame::StyledPanel);
    page->setBackgroundRole(QPalette::Base);
    page->setAutoFillBackground(true);
    m_advice->setAlignment(Qt::AlignCenter);
    m_advice->setWordWrap(true);
    m_nextStep->setObjectName("nextStep");
    connect(m_nextStep, &QPushButton::clicked, this,
            [this] { m_state.model.canRun() ? emit runRequested() : emit sourceRequested(); });

    auto* layout = new QVBoxLayout(page);
    layout->setSpacing(14);
    layout->addStretch();
    layout->addWidget(m_advice);
    layout->addWidget(m_nextStep, 0, Qt::AlignHCenter);
    layout->addStretch();
    return page;
}

QWidget* ResultsPanel::buildResults()
{
    auto* ranges = new RangePlot(m_state.model, m_state.run, m_state.selection);
    auto* counts = new CountPlot(m_state.model, m_state.run, m_state.selection);
    ranges->setObjectName("ranges");
    counts->setObjectName("counts");

    auto* findings = new FindingsPanel(m_state.model, m_state.run, m_state.selection);
    connect(findings, &FindingsPanel::fixRequested, this, &ResultsPanel::fixRequested);

    QSplitter* bottom = splitterOf(Qt::Horizontal, {{findings, 63}, {new LossPlot(m_state.model, m_state.run), 37}});
    bottom->setChildrenCollapsible(true);
    QSplitter* page = splitterOf(Qt::Vertical, {{ranges, 43}, {counts, 21}, {bottom, 36}});
    return fadedWhenStale(m_state.model, m_state.run, page);
}

void ResultsPanel::setActivity(bool attaching, bool running)
{
    m_running = running;
    m_attaching = attaching;
    refresh();
}

void ResultsPanel::refresh()
{
    const RunReport* report = m_state.run.report();
    m_pages->setCurrentIndex(m_state.run.figures() ? 1 : 0);
    if (report && !m_state.run.isStale())
        m_verdict->setMark(qt(report->verification.mark()), plainToolTip({report->verification.sentence()}),
                           !report->verification.equal   ? mutedText(palette())
                           : *report->verification.equal ? successColor()
                                                         : severityColor(Severity::Error));
    else
        m_verdict->setMark({}, {}, {});
    if (!report && m_state.run.figures()) {
        m_verdict->display(tr("The plots are those of this run. Its findings are on their way."),
                           severityColor(Severity::Note));
    } else if (!report) {
        m_verdict->hide();
        m_nextStep->setText(m_state.model.canRun() ? tr("Run")
                            : m_state.model.tree() ? tr("Attach a Model…")
                                                   : tr("Open by Name…"));
        m_nextStep->setVisible(!m_attaching && !m_running && !m_state.model.isRecord());
        if (m_attaching)
            m_advice->setText(tr(
                "The model of these weights is being captured, so that it can run.\nYou can move modules meanwhile."));
        else if (m_running)
            m_advice->setText(tr("The model is running.\nYou can move modules meanwhile."));
        else if (m_state.model.canRun())
            m_advice->setText(
                tr("Drag modules into the lanes above, then run the model\nto see its ranges, overflows and loss."));
        else if (m_state.model.isRecord())
            m_advice->setText(tr("This is the record of a training run. Its steps are on the Training page."));
        else if (m_state.model.tree())
            m_advice->setText(tr("This file holds weights only. You can move them between the lanes and export them.\n"
                                 "To run them, attach their model: its name, its code, or a .pt2 graph."));
        else
            m_advice->setText(tr("Open a checkpoint, a model's folder, or a model by its name."));
    } else if (m_state.run.isStale()) {
        m_verdict->display(m_state.run.staleness() + (m_running ? tr(" A new one is under way.") : QString()),
                           severityColor(Severity::Note),
                           m_running || m_state.model.isRecord() ? QString() : tr("Run Again"),
                           [this] { emit runRequested(); });
    } else if (const Finding* first = report->firstCause()) {
        const std::size_t module = m_state.model.tree()->findModule(first->module).value_or(ModuleTree::kRoot);
        m_verdict->display(qt(report->verdict()), severityColor(Severity::Error), tr("Show Where"), [this, module] {
            m_state.selection.select({Item::Kind::Module, module});
            if (!m_state.run.report()->operations.empty())
                emit m_state.selection.operationsWanted();
        });
    } else {
        m_verdict->display(qt(report->verdict()),
                           report->hasWarnings() ? severityColor(Severity::Warning) : successColor());
    }
}

} // namespace halfwise
