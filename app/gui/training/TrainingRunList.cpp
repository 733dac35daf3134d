#include "app/gui/training/TrainingRunList.h"

#include "app/gui/widgets/Style.h"

#include <QAbstractButton>
#include <QAction>
#include <QHeaderView>
#include <QMessageBox>

namespace halfwise {
namespace {

void removeCurrent(TrainingRuns& runs, QWidget& parent)
{
    const auto remove = [&runs, index = runs.currentIndex()] { runs.remove(index); };
    if (!runs.current()->needsConsentToDiscard())
        return remove();
    auto* question = new QMessageBox(QMessageBox::Question, TrainingRunList::tr("Unsaved Work"),
                                     TrainingRunList::tr("The record of this training run is not saved."),
                                     QMessageBox::Discard | QMessageBox::Cancel, &parent);
    question->setAttribute(Qt::WA_DeleteOnClose);
    question->setDefaultButton(QMessageBox::Cancel);
    question->button(QMessageBox::Discard)->setText(TrainingRunList::tr("&Discard It"));
    QObject::connect(question->button(QMessageBox::Discard), &QAbstractButton::clicked, &runs, remove);
    QObject::connect(&runs, &TrainingRuns::aboutToRelist, question,
                     &QWidget::close); // the index would name another run
    question->open();
}

} // namespace

TrainingRunList::TrainingRunList(PlanState& plan, TrainingRuns& runs, QWidget* parent)
    : QTableView(parent), m_model(runs)
{

    setObjectName("trainingRuns");
    setAccessibleName(tr("Training runs"));
    setModel(&m_model);
    styleAsList(*this);
    setSelectionMode(SingleSelection);
    setTextElideMode(Qt::ElideMiddle); // the end of a label tells the runs of earlier code apart
    setIconSize({12, 12});
    setMinimumHeight(verticalHeader()->defaultSectionSize() * 2 + 6);
    horizontalHeader()->setSectionResizeMode(QHeaderView::ResizeToContents);
    horizontalHeader()->setSectionResizeMode(TrainingRunListModel::Label, QHeaderView::Stretch);

    setContextMenuPolicy(Qt::ActionsContextMenu);
    QAction* adopt = addAction(tr("Use Its Plan and Settings"), this, [this, &plan, &runs] {
        const TrainingReport& report = runs.current()->report;
        emit recipeAdopted(report.options.recipe);
        try {
            if (report.plan != plan.current())
                plan.replace(report.plan, tr("use a training run's plan"));
        } catch (const Error& error) { // a record's model may have other inputs or tensors
            emit runs.failed(qt(error.what()));
        }
    });
    adopt->setObjectName("adoptTrainingRun");
    QAction* remove =
        addAction(tr("Remove"), QKeySequence::Delete, this, [this, &runs] { removeCurrent(runs, *this); });
    remove->setObjectName("removeTrainingRun");
    remove->setShortcutContext(Qt::WidgetShortcut);

    connect(selectionModel(), &QItemSelectionModel::selectionChanged, this, [&runs](const QItemSelection& added) {
        if (!added.isEmpty())
            runs.choose(static_cast<std::size_t>(added[0].top()));
    });
    connect(&runs, &TrainingRuns::changed, this, [=, this, &runs] {
        adopt->setEnabled(runs.current() != nullptr);
        remove->setEnabled(runs.current() && !runs.current()->isRunning);
        if (const auto row = static_cast<int>(runs.currentIndex());
            runs.current() && !selectionModel()->isRowSelected(row))
            selectRow(row);
    });
}

} // namespace halfwise
