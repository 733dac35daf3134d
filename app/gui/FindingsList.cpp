#include "app/gui/FindingsList.h"

#include "app/gui/Style.h"

#include <QAction>
#include <QClipboard>
#include <QGuiApplication>

namespace halfwise {

FindingsList::FindingsList(Document& document, QWidget* parent) : QListView(parent), m_model(document)
{
    setAccessibleName(tr("Findings"));
    setModel(&m_model);
    setWordWrap(true);
    setSpacing(2);
    setIconSize(QSize(1, 1) * fontMetrics().height());
    setResizeMode(Adjust);
    setFrameShape(NoFrame);
    setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
    setVerticalScrollMode(ScrollPerPixel);
    const auto choose = [this, &document](const QModelIndex& index) {
        if (const auto module = m_model.moduleAt(index)) {
            const Finding finding = m_model.findingAt(index); // what follows may list the findings anew
            document.select({Item::Kind::Module, *module});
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
    for (const std::string& note : notes)
        findings.push_back({{}, Severity::Note, {}, {}, 0, {}, note});
    m_model.setRows(std::move(findings), plan);
    scheduleDelayedItemsLayout();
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
