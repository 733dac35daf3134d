#include "app/gui/tree/TreePanel.h"

#include "app/gui/widgets/Style.h"
#include "core/base/Text.h"

#include <QBoxLayout>
#include <QLabel>
#include <QMenu>
#include <QToolButton>

namespace halfwise {

TreePanel::TreePanel(WindowState& state, WeightScan& scan, QWidget* parent)
    : QWidget(parent), m_view(new ModuleTreeView(state, scan))
{
    m_filter->setObjectName("filter");
    m_filter->setAccessibleName(tr("Filter"));
    m_filter->setPlaceholderText(tr("Filter by name, class or glob"));
    m_filter->setToolTip(tr("Enter selects all that it finds, to drag or to move with the keys %1 to %2.")
                             .arg(kLanes.front().key)
                             .arg(kLanes.back().key));
    m_filter->setClearButtonEnabled(true);
    QLabel* count = mutedLabel();
    count->setObjectName("matchCount");
    count->hide();

    auto* terms = new QToolButton;
    terms->setText(tr("Only"));
    terms->setAccessibleName(tr("Add a term to the filter"));
    terms->setPopupMode(QToolButton::InstantPopup);
    terms->setMenu(new QMenu(terms));
    const auto offer = [=, this](const QString& text, const QString& term) {
        terms->menu()->addAction(text + '\t' + term, this, [=, this] {
            m_filter->setText((m_filter->text() + ' ' + term).trimmed());
            m_filter->setFocus();
        });
    };
    offer(tr("With a finding"), "finding:");
    offer(tr("With an overflow"), "finding:overflow");
    offer(tr("Of a class"), "type:");
    for (const LaneStyle& lane : kLanes)
        offer(tr("In %1").arg(qt(lane.precision.name())), "dtype:" + qt(lane.precision.name()));
    offer(tr("In a format"), "dtype:");
    offer(tr("Stored in a dtype or a format"), "stored:");

    auto* row = new QHBoxLayout;
    row->addWidget(m_filter, 1);
    row->addWidget(count);
    row->addWidget(terms);
    QVBoxLayout* layout = panelLayout(this);
    layout->addLayout(row);
    layout->addWidget(m_view);
    setFocusProxy(m_view);

    ModuleTreeModel& rows = m_view->rows();
    connect(m_filter, &QLineEdit::textChanged, &rows, &ModuleTreeModel::setFilter);
    connect(m_filter, &QLineEdit::returnPressed, m_view, &ModuleTreeView::selectMatches);
    connect(&rows, &ModuleTreeModel::modelReset, this, [count, &rows] {
        count->setText(qt(formatCount(static_cast<std::uint64_t>(rows.rowCount({})), "match", "matches")));
        count->setVisible(rows.isFiltered());
    });
    connect(&state.model, &ModelState::opened, this, [this, &state, title = QString()]() mutable {
        if (std::exchange(title, state.model.title()) != state.model.title())
            m_filter->clear();
    });
    connect(&state.selection, &Selection::filterWanted, this, [this](const QString& filter) {
        m_filter->setText(filter);
        m_view->selectMatches();
    });
    connect(&state.selection, &Selection::everyBlockWanted, this, [&state] {
        const Item item = state.selection.item().value_or(Item());
        if (item.index == ModuleTree::kRoot && item.kind != Item::Kind::Tensor)
            return;
        emit state.selection.filterWanted("like:" + qt(state.model.nameOf(item)));
    });
}

void TreePanel::focusFilter()
{
    m_filter->setFocus();
    m_filter->selectAll();
}

} // namespace halfwise
