#include "app/gui/data/DataPanel.h"

#include "app/gui/widgets/Style.h"

#include <QComboBox>
#include <QDropEvent>
#include <QSplitter>

#include <fmt/format.h>

namespace halfwise {

DataPanel::DataPanel(WindowState& state, QualityController& controller, QWidget* parent)
    : QWidget(parent), m_state(state), m_controller(controller),
      m_path(new PathField("dataPath", PathField::Kind::FileOrFolder, sampleFileFilter(),
                           tr("Drop a file or a folder on this page, or type a hub data set's id")))
{
    auto* options = new QHBoxLayout;
    const auto addOption = [&](const char* key, const QString& name, const QString& usual) {
        const Option<CaptureRequest>& option =
            *std::ranges::find(kSourceOptions, std::string_view(key), &Option<CaptureRequest>::key);
        auto* field = new QLineEdit;
        field->setObjectName(key);
        field->setPlaceholderText(usual);
        field->setToolTip(option.help);
        field->setMinimumWidth(fontMetrics().horizontalAdvance("0000000"));
        addLabelled(*options, name, field);
        m_options.emplace_back(field, option.text);
        connect(field, &QLineEdit::editingFinished, this, [this, field, member = option.text] {
            CaptureRequest wanted = shownRequest();
            const std::string typed = field->text().trimmed().toStdString();
            if (std::exchange(wanted.*member, typed) != typed && m_controller.canUseSource())
                m_controller.useData(wanted);
        });
    };
    addOption("split", tr("Split"), tr("automatic"));
    addOption("samples", tr("Samples"), tr("automatic"));
    addOption("max_tokens", tr("Tokens"), tr("the model's"));
    addOption("batch_size", tr("Batch"), tr("automatic"));
    auto* path = new QHBoxLayout;
    addLabelled(*path, tr("Data"), m_path);
    m_path->line().setAccessibleName(tr("Data"));
    path->setStretchFactor(m_path, 1);
    m_path->line().setClearButtonEnabled(true);
    QVBoxLayout* fields = panelLayout(m_fields);
    fields->addLayout(path);
    fields->addLayout(options);

    m_status->setObjectName("dataStatus");
    m_table->setObjectName("dataSamples");
    m_table->setAccessibleName(tr("The samples of a watched run"));
    QVBoxLayout* layout = panelLayout(this, 4);
    layout->addWidget(m_fields);
    layout->addWidget(m_status);
    layout->addWidget(splitterOf(Qt::Vertical, {{m_table, 66}, {m_view, 34}}), 1);

    connect(m_path, &PathField::chosen, this, [this] { usePath(m_path->path()); });
    connect(m_table, &SampleTable::currentSampleChanged, this, [this] {
        m_view->setVisible(m_table->current() != nullptr);
        if (m_table->current())
            m_view->display(m_table->current()->shown);
    });
    connect(m_view, &SampleView::playWanted, this, [this] { m_controller.play(m_table->current()->shown); });
    connect(&state.model, &ModelState::opened, this, &DataPanel::showReading);
    connect(&state.data, &DataState::changed, this, &DataPanel::showReading);
    connect(&controller.jobs(), &JobQueue::busyChanged, this, &DataPanel::refresh, Qt::QueuedConnection);
    showReading();
}

CaptureRequest DataPanel::shownRequest() const
{
    const DataState::Reading* reading = m_state.data.reading();
    return reading ? reading->wanted : m_state.model.model().source.value_or(CaptureRequest());
}

void DataPanel::usePath(const std::string& path)
{
    const CaptureRequest shown = shownRequest();
    CaptureRequest wanted{.source = shown.source, .maxTokens = shown.maxTokens, .batchSize = shown.batchSize};
    wanted.setSamplePath(path);
    if (m_controller.canUseSource())
        m_controller.useData(wanted);
}

void DataPanel::useColumn(const std::string& role, const std::string& column)
{
    CaptureRequest wanted = shownRequest();
    QStringList lines = qt(wanted.columns).split('\n', Qt::SkipEmptyParts);
    lines.removeIf([&](const QString& line) { return line.startsWith(qt(role + '=')); });
    wanted.columns = (lines << qt(role + '=' + column)).join('\n').toStdString();
    wanted.onlySample.clear();
    m_controller.useData(wanted);
}

void DataPanel::showColumns(const DataView& view)
{
    if (m_columns)
        std::exchange(m_columns, nullptr)->deleteLater(); // one of its boxes may be sending a signal
    if (view.columns.size() < 2 && (view.columns.empty() || view.problem.empty()))
        return;
    m_columns = new QWidget;
    auto* row = new QHBoxLayout(m_columns);
    row->setContentsMargins({});
    for (const std::string& role : view.roles) {
        auto* box = new QComboBox;
        box->setObjectName(qt(role + "Column"));
        box->setSizeAdjustPolicy(QComboBox::AdjustToMinimumContentsLengthWithIcon);
        box->addItem(tr("(none)"), QString());
        for (const std::string& column : view.columns)
            box->addItem(qt(printable(column)), qt(column));
        const auto assigned = view.assigned.find(role);
        box->setCurrentIndex(assigned == view.assigned.end() ? 0 : box->findData(qt(assigned->second)));
        const QString name = qt(role).replace('_', ' ');
        addLabelled(*row, name.left(1).toUpper() + name.mid(1), box);
        row->setStretchFactor(box, 1);
        connect(box, &QComboBox::activated, this,
                [this, box, role] { useColumn(role, box->currentData().toString().toStdString()); });
    }
    m_fields->layout()->addWidget(m_columns);
}

void DataPanel::showReading()
{
    const CaptureRequest request = shownRequest();
    const DataView view = m_state.data.reading() ? m_state.data.reading()->view : DataView();
    m_path->setPath(request.data + request.inputs);
    for (const auto& [field, member] : m_options)
        field->setText(qt(request.*member));
    showColumns(view);
    std::vector<ChangedSample> rows;
    for (const SamplePreview& sample : view.samples)
        rows.push_back({sample});
    m_table->setSamples(std::move(rows));

    const QString notes = qt(printable(fmt::format("{}", fmt::join(view.notes, " "))));
    if (m_state.model.tree() && !m_state.model.model().source)
        m_status->display(tr("Other data needs the live model. Open it by its name or its code."),
                          severityColor(Severity::Note));
    else if (!view.problem.empty())
        m_status->display(qt(printable(view.problem, "\n")), severityColor(Severity::Error));
    else if (!request.onlySample.empty())
        m_status->display(tr("Runs take sample %1 alone.").arg(qt(request.onlySample)), severityColor(Severity::Note),
                          tr("Back to the Spread"), [this] {
                              if (m_controller.canUseSource())
                                  m_controller.watch(std::nullopt);
                          });
    else if (!notes.isEmpty())
        m_status->display(notes, severityColor(Severity::Note));
    else
        m_status->hide();
    QMetaObject::invokeMethod(this, &DataPanel::refresh, Qt::QueuedConnection);
}

void DataPanel::refresh()
{
    m_fields->setEnabled(m_controller.canUseSource());
    if (isVisible() && m_controller.canUseSource() && !m_controller.jobs().isBusy() && !m_state.data.reading() &&
        std::exchange(m_readGeneration, m_state.model.generation()) != m_state.model.generation())
        m_controller.useData(shownRequest());
}

void DataPanel::showEvent(QShowEvent* /*event*/)
{
    refresh();
}

void DataPanel::dragEnterEvent(QDragEnterEvent* event)
{
    if (!droppedPath(*event).isEmpty() && m_controller.canUseSource()) {
        event->setDropAction(Qt::CopyAction); // after a move, the other program would delete the file
        event->accept();
    }
}

void DataPanel::dropEvent(QDropEvent* event)
{
    event->setDropAction(Qt::CopyAction);
    event->accept();
    usePath(droppedPath(*event).toStdString());
}

} // namespace halfwise
