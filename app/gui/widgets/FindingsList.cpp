#include "app/gui/widgets/FindingsList.h"

#include "app/gui/widgets/Style.h"

#include <QAction>
#include <QClipboard>
#include <QGuiApplication>
#include <QPushButton>
#include <QStyledItemDelegate>

namespace halfwise {
namespace {

/// Keeps a strip at the right of a finding that has a fix, and puts a button there.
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
        button->setAccessibleName(FindingsList::tr("Fix: %1").arg(qt(m_model.findingAt(index).gist())));
        button->setToolTip(FindingsList::tr("Adds this fix to the plan, and runs again."));
        connect(button, &QPushButton::clicked, &m_list, [this, row = QPersistentModelIndex(index)] {
            const Finding finding = m_model.findingAt(row); // a copy: the fix replaces the rows
            if (const std::optional<TrainingFix> fix = m_model.trainingFixAt(row))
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
        text.rect = {0, 0, m_list.viewport()->width() - 2 * m_list.spacing() - stripOf(index), 1};
        return {text.rect.width() + stripOf(index), QStyledItemDelegate::sizeHint(text, index).height()};
    }

    void paint(QPainter* painter, const QStyleOptionViewItem& option, const QModelIndex& index) const override
    {
        QStyleOptionViewItem text = option;
        text.rect.adjust(0, 0, -stripOf(index), 0);
        QStyledItemDelegate::paint(painter, text, index);
    }

protected:
    /// A button keeps its own keys.
    bool eventFilter(QObject* /*editor*/, QEvent* /*event*/) override { return false; }

private:
    int stripOf(const QModelIndex& index) const
    {
        return !m_model.isFixable(index) ? 0 : m_list.fontMetrics().averageCharWidth() * 9;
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
    const auto choose = [this, &selection](const QModelIndex& index) {
        if (const auto module = m_model.moduleAt(index)) {
            const Finding finding = m_model.findingAt(index); // what follows may list the findings anew
            selection.select({Item::Kind::Module, *module});
            emit chosen(finding);
        }
    };
    connect(this, &QListView::clicked, this, choose);
    connect(this, &QListView::activated, this, choose);

    setContextMenuPolicy(Qt::ActionsContextMenu);
    m_copy = addAction(tr("Copy Replacement"), QKeySequence::Copy, this, [this] {
        if (const Finding* finding = withReplacement())
            QGuiApplication::clipboard()->setText(qt(finding->replacement));
    });
    m_copy->setShortcutContext(Qt::WidgetShortcut);
    m_copy->setToolTip(tr("Copies the line of your code in a form that PyTorch accepts."));
    const auto refresh = [this] { m_copy->setVisible(withReplacement() != nullptr); };
    connect(selectionModel(), &QItemSelectionModel::selectionChanged, this, refresh);
    connect(&m_model, &FindingsModel::modelReset, this, refresh);
    connect(&m_model, &FindingsModel::dataChanged, this, refresh);
    refresh();
}

void FindingsList::display(std::vector<Finding> findings, const std::vector<std::string>& notes, const Plan& plan)
{
    m_model.setRows(std::move(findings), notes, plan);
    for (int row = 0; row < m_model.rowCount({}); ++row) {
        const QModelIndex index = m_model.index(row);
        m_model.isFixable(index) ? openPersistentEditor(index) : closePersistentEditor(index);
    }
    scheduleDelayedItemsLayout();
}

void FindingsList::setFixesEnabled(bool enabled)
{
    for (QPushButton* button : viewport()->findChildren<QPushButton*>())
        button->setEnabled(enabled);
}

const Finding* FindingsList::withReplacement() const
{
    if (const Finding* finding = selected())
        return finding->replacement.empty() ? nullptr : finding;
    for (int row = 0; row < m_model.rowCount({}); ++row) {
        if (const Finding& finding = m_model.findingAt(m_model.index(row)); !finding.replacement.empty())
            return &finding;
    }
    return nullptr;
}

const Finding* FindingsList::selected() const
{
    const QModelIndexList rows = selectionModel()->selectedIndexes();
    return rows.isEmpty() ? nullptr : &m_model.findingAt(rows[0]);
}

} // namespace halfwise
