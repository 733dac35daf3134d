#include "app/gui/training/TrialList.h"

#include "app/gui/Style.h"

#include <QAbstractButton>
#include <QAction>
#include <QHeaderView>
#include <QMessageBox>

namespace halfwise {
namespace {

void removeCurrent(Trials& trials, QWidget& parent)
{
    const auto remove = [&trials, index = trials.currentIndex()] { trials.remove(index); };
    if (!trials.current()->isWorthKeeping())
        return remove();
    auto* question = new QMessageBox(QMessageBox::Question, TrialList::tr("Unsaved Work"),
                                     TrialList::tr("The record of this training run is not saved."),
                                     QMessageBox::Discard | QMessageBox::Cancel, &parent);
    question->setAttribute(Qt::WA_DeleteOnClose);
    question->setDefaultButton(QMessageBox::Cancel);
    question->button(QMessageBox::Discard)->setText(TrialList::tr("&Discard It"));
    QObject::connect(question->button(QMessageBox::Discard), &QAbstractButton::clicked, &trials, remove);
    QObject::connect(&trials, &Trials::aboutToRelist, question, &QWidget::close); // the index would be another's
    question->open();
}

} // namespace

TrialList::TrialList(Document& document, QWidget* parent) : QTableView(parent), m_model(document.trials())
{
    Trials& trials = document.trials();
    setObjectName("trials");
    setAccessibleName(tr("Training runs"));
    setModel(&m_model);
    styleAsList(*this);
    setSelectionMode(SingleSelection);
    setIconSize({12, 12});
    setMinimumHeight(verticalHeader()->defaultSectionSize() * 2 + 6);
    horizontalHeader()->setSectionResizeMode(QHeaderView::ResizeToContents);
    horizontalHeader()->setSectionResizeMode(TrialListModel::Label, QHeaderView::Stretch);

    setContextMenuPolicy(Qt::ActionsContextMenu);
    QAction* adopt = addAction(tr("Use Its Plan and Settings"), this, [this, &document, &trials] {
        const TrainingReport& report = trials.current()->report;
        emit recipeAdopted(report.options.recipe);
        try {
            if (report.plan != document.plan())
                document.replacePlan(report.plan, tr("use a training run's plan"));
        } catch (const Error& error) { // a record's model may have other inputs or tensors
            emit trials.failed(qt(error.what()));
        }
    });
    adopt->setObjectName("adoptTrial");
    QAction* remove =
        addAction(tr("Remove"), QKeySequence::Delete, this, [this, &trials] { removeCurrent(trials, *this); });
    remove->setObjectName("removeTrial");
    remove->setShortcutContext(Qt::WidgetShortcut);

    connect(selectionModel(), &QItemSelectionModel::selectionChanged, this, [&trials](const QItemSelection& added) {
        if (!added.isEmpty())
            trials.choose(static_cast<std::size_t>(added[0].top()));
    });
    connect(&trials, &Trials::changed, this, [=, this, &trials] {
        adopt->setEnabled(trials.current() != nullptr);
        remove->setEnabled(trials.current() && !trials.current()->isRunning);
        if (const auto row = static_cast<int>(trials.currentIndex());
            trials.current() && !selectionModel()->isRowSelected(row))
            selectRow(row);
    });
}

} // namespace halfwise
