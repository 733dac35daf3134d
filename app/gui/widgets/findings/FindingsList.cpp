#include "app/gui/widgets/findings/FindingsList.h"

#include "app/gui/widgets/Style.h"

#include <QAction>
#include <QPushButton>
#include <QStyledItemDelegate>

namespace halfwise {
namespace {

/// Indents what belongs to the row above. Keeps a strip at the right of a finding that has a fix, and puts a button
/// there.
class FixDelegate : public QStyledItemDelegate
{
public:
    FixDelegate(FindingsList& list, const FindingsModel& model)
        : QStyledItemDelegate(&list), m_list(list), m_model(model)
    {
    }

    QWidget* createEditor(QWidget* parent, const QStyleOptionViewItem& /*option*/,
                          const QModelIndex& index) const override
    {
        auto* button = new QPushButton(FindingsList::tr("Fix"), parent);
        button->setObjectName("fix");
        button->setAccessibleName(FindingsList::tr("Fix: %1").arg(qt(m_model.rowAt(index).finding.gist())));
        button->setToolTip(FindingsList::tr("Adds this fix to the plan, and runs again."));
        connect(button, &QPushButton::clicked, &m_list, [this, row = QPersistentModelIndex(index)] {
            const Finding finding = m_model.rowAt(row).finding; // a copy: the fix replaces the rows
            if (const std::optional<TrainingFix> fix = m_model.rowAt(row).trainingFix)
                emit m_list.trainingFixRequested(*fix, finding);
            else
                emit m_list.fixRequested(finding.fix);
        });
        return button;
    }

    void setEditorData(QWidget* /*editor*/, const QModelIndex& /*index*/) const override {}
    void setModelData(QWidget* /*editor*/, QAbstractItemModel* /*model*/, const QModelIndex& /*index*/) const override
    {
    }

    void updateEditorGeometry(QWidget* editor, const QStyleOptionViewItem& option,
                              const QModelIndex& index) const override
    {
        const int strip = stripOf(index);
        editor->setGeometry(option.rect.right() - strip + 4, option.rect.top() + 2, strip - 6,
                            editor->sizeHint().height());
    }

    QSize sizeHint(const QStyleOptionViewItem& option, const QModelIndex& index) const override
    {
        QStyleOptionViewItem text = option;
        text.rect = {0, 0, m_list.viewport()->width() - 2 * m_list.spacing() - stripOf(index) - indentOf(index), 1};
        return {text.rect.width() + stripOf(index) + indentOf(index),
                QStyledItemDelegate::sizeHint(text, index).height()};
    }

    void paint(QPainter* painter, const QStyleOptionViewItem& option, const QModelIndex& index) const override
    {
        QStyleOptionViewItem text = option;
        text.rect.adjust(indentOf(index), 0, -stripOf(index), 0);
        QStyledItemDelegate::paint(painter, text, index);
    }

protected:
    /// A button keeps its own keys.
    bool eventFilter(QObject* /*editor*/, QEvent* /*event*/) override { return false; }

private:
    int stripOf(const QModelIndex& index) const
    {
        return !m_model.rowAt(index).isFixable ? 0 : m_list.fontMetrics().averageCharWidth() * 9;
    }

    int indentOf(const QModelIndex& index) const
    {
        const FindingsModel::Row& row = m_model.rowAt(index);
        return row.fold || row.kind == FindingsModel::Row::Kind::Fold ? m_list.iconSize().width() + 6 : 0;
    }

    FindingsList& m_list;
    const FindingsModel& m_model;
};

} // namespace

FindingsList::FindingsList(const ModelState& modelState, Selection& selection, QWidget* parent)
    : QListView(parent), m_model(modelState)
{
    setAccessibleName(tr("Findings"));
    setModel(&m_model);
    setItemDelegate(new FixDelegate(*this, m_model));
    setWordWrap(true);
    setSpacing(2);
    setIconSize(QSize(1, 1) * fontMetrics().height());
    setResizeMode(Adjust);
    setFrameShape(NoFrame);
    setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
    setVerticalScrollMode(ScrollPerPixel);
    connect(this, &QListView::clicked, this,
            [this, &selection](const QModelIndex& index) { choose(index, selection); });
    for (const Qt::Key key : {Qt::Key_Return, Qt::Key_Enter, Qt::Key_Space})
        addAction({}, key, this, [this, &selection] {
            choose(currentIndex(), selection);
        })->setShortcutContext(Qt::WidgetShortcut);
    connect(selectionModel(), &QItemSelectionModel::selectionChanged, this, &FindingsList::currentFindingChanged);
}

void FindingsList::choose(const QModelIndex& index, Selection& selection)
{
    if (!index.isValid())
        return;
    if (m_model.rowAt(index).kind == FindingsModel::Row::Kind::Fold) {
        m_model.toggleFold(index);
        clearSelection();
        showRows();
    } else if (const auto module = m_model.moduleAt(index)) {
        const Finding finding = m_model.rowAt(index).finding; // what follows may list the findings anew
        selection.select({Item::Kind::Module, *module});
        emit chosen(finding);
    }
}

void FindingsList::display(const std::vector<Finding>& findings, const std::vector<std::string>& notes,
                           const Plan& plan, const Fix& offered)
{
    m_model.setRows(findings, notes, plan, offered);
    showRows();
    emit currentFindingChanged();
}

void FindingsList::showRows()
{
    for (int row = 0; row < m_model.rowCount({}); ++row) {
        const QModelIndex index = m_model.index(row);
        setRowHidden(row, m_model.isFolded(index));
        m_model.rowAt(index).isFixable && !isRowHidden(row) ? openPersistentEditor(index)
                                                            : closePersistentEditor(index);
    }
    scheduleDelayedItemsLayout();
}

void FindingsList::setFixesEnabled(bool enabled)
{
    for (QPushButton* button : viewport()->findChildren<QPushButton*>())
        button->setEnabled(enabled);
}

const Finding* FindingsList::currentFinding() const
{
    for (const QModelIndex& index : {selectionModel()->selectedIndexes().value(0), m_model.index(0)}) {
        if (index.isValid() && m_model.rowAt(index).kind == FindingsModel::Row::Kind::Finding)
            return &m_model.rowAt(index).finding;
    }
    return nullptr;
}

} // namespace halfwise
