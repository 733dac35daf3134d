#include "app/gui/diff/DiffPanel.h"

#include "app/gui/diff/DiffRows.h"
#include "app/gui/widgets/NameColumn.h"
#include "app/gui/widgets/Style.h"

#include <QBoxLayout>
#include <QHeaderView>
#include <QSplitter>

namespace halfwise {

DiffPanel::DiffPanel(WindowState& state, ComparisonController& controller, QWidget* parent)
    : QWidget(parent), m_state(state), m_controller(controller),
      m_other(new PathField("otherCheckpoint", PathField::Kind::FileOrFolder,
                            tr("Checkpoints (%1)").arg(qt(filePatterns())), tr("A file or a folder of any format"))),
      m_changes(new ModuleTable(state.model, state.plan, state.selection, diffHeadings()))
{
    m_compare->setObjectName("diffNow");
    m_compare->setText(tr("▶ Compare"));
    m_verdict->setObjectName("diffVerdict");
    m_changes->setObjectName("changes");
    m_changes->setAccessibleName(tr("Changes by module"));
    m_changes->horizontalHeader()->setResizeContentsPrecision(200);
    fitNameColumn(*m_changes);
    constexpr int kErrorColumn = 4;
    m_changes->sortByColumn(kErrorColumn, Qt::DescendingOrder);
    auto* sorted = new QSortFilterProxyModel(this);
    sorted->setSourceModel(m_unmatchedRows);
    m_unmatched->setObjectName("unmatched");
    m_unmatched->setAccessibleName(tr("Tensors that were not compared"));
    m_unmatched->setModel(sorted);
    styleAsList(*m_unmatched);
    sortOnRequest(*m_unmatched);
    m_unmatched->horizontalHeader()->setSectionResizeMode(QHeaderView::Stretch);

    auto* controls = new QHBoxLayout;
    controls->addWidget(m_compare);
    controls->addSpacing(4);
    addLabelled(*controls, tr("Second checkpoint"), m_other);
    controls->setStretchFactor(m_other, 1);
    QVBoxLayout* layout = panelLayout(this, 4);
    layout->addLayout(controls);
    layout->addWidget(m_verdict);
    layout->addWidget(splitterOf(Qt::Vertical, {{m_changes, 72}, {m_unmatched, 28}}), 1);
    layout->addStretch();
    nameFields(*this);

    connect(m_compare, &QPushButton::clicked, this, &DiffPanel::compare);
    connect(&m_other->line(), &QLineEdit::returnPressed, this, &DiffPanel::compare);
    connect(m_other, &PathField::chosen, this, &DiffPanel::compare);
    connect(m_unmatched, &QTableView::clicked, this, [this, sorted](const QModelIndex& index) {
        if (const auto tensor = m_state.model.tree()->findTensor(m_unmatchedRows->nameAt(sorted->mapToSource(index))))
            m_state.selection.select({Item::Kind::Tensor, *tensor});
    });
    connect(&state.model, &ModelState::opened, this, &DiffPanel::showResult);
    connect(&controller, &ComparisonController::diffStarted, &m_other->line(), &QLineEdit::setText);
    connect(&state.diff, &DiffState::changed, this, &DiffPanel::showResult);
    connect(&controller.jobs(), &JobQueue::busyChanged, this, [this] { m_compare->setEnabled(canCompare()); });
    showResult();
}

bool DiffPanel::canCompare() const
{
    const ModelState& model = m_state.model;
    return m_controller.jobs().acceptsJobs() && model.tree() && !model.isRecord() && model.model().hasWeightsHere();
}

void DiffPanel::compare()
{
    if (m_other->path().empty())
        m_other->setFocus();
    else if (canCompare())
        m_controller.diff(m_other->path());
}

void DiffPanel::showResult()
{
    const CheckpointDiff* diff = m_state.diff.result();
    m_compare->setEnabled(canCompare());
    m_changes->setRows(diff ? diffRowsOf(*diff, *m_state.model.tree()) : std::vector<ModuleTable::Row>());
    m_changes->setVisible(m_changes->model()->rowCount() > 0);
    m_unmatchedRows->display(diff);
    m_unmatched->setVisible(m_unmatchedRows->rowCount({}) > 0);
    m_unmatched->setMaximumHeight(
        std::min(m_unmatched->horizontalHeader()->sizeHint().height() + m_unmatched->verticalHeader()->length() + 2,
                 QWIDGETSIZE_MAX));
    for (int column = 1; column < m_changes->model()->columnCount(); ++column) {
        m_changes->resizeColumnToContents(column);
        m_changes->setColumnWidth(column, m_changes->columnWidth(column) + 8);
    }
    if (!diff) {
        m_verdict->display(
            m_state.model.isRecord() ? tr("A record holds no weights to compare.")
            : !m_state.model.model().hasWeightsHere()
                ? tr("The weights are on the server. Run 'halfwise diff' there.")
                : tr("Name another checkpoint, such as an export, a fine-tune or a GGUF file, to see how "
                     "its values differ from those that are stored here. The plan plays no part."),
            severityColor(Severity::Note));
        return;
    }
    QStringList lines{tr("From %1 to %2: %3")
                          .arg(fileNameOf(qt(diff->paths[0])), fileNameOf(qt(diff->paths[1])), qt(diff->verdict()))};
    for (const std::string& note : diff->notes)
        lines += qt(note);
    m_verdict->display(lines.join('\n'), diff->total().nonFinite > 0 ? severityColor(Severity::Error)
                                         : diff->changedTensors() == 0 && m_unmatchedRows->rowCount({}) == 0
                                             ? successColor()
                                             : severityColor(Severity::Note));
}

} // namespace halfwise
