#include "app/gui/graph/GraphPanel.h"

#include "app/gui/graph/Breadcrumb.h"
#include "app/gui/graph/GraphNotes.h"
#include "app/gui/graph/GraphView.h"
#include "app/gui/state/WindowState.h"
#include "app/gui/widgets/FillWindow.h"
#include "app/gui/widgets/MoveActions.h"
#include "app/gui/widgets/ProgressRow.h"
#include "app/gui/widgets/Style.h"

#include <QAction>
#include <QBoxLayout>
#include <QEvent>
#include <QLabel>
#include <QToolButton>

namespace halfwise {

GraphPanel::GraphPanel(WindowState& state, QWidget* parent)
    : QWidget(parent), m_state(state), m_loader(new LevelLoader(state.model, state.plan, state.run, this)),
      m_view(new GraphView(state)), m_breadcrumb(new Breadcrumb), m_note(mutedLabel()), m_legend(mutedLabel())
{
    buildActions();
    buildLayout();
    m_view->installEventFilter(this);

    connect(m_loader, &LevelLoader::changed, this, &GraphPanel::showLevel);
    connect(&state.run, &RunState::changed, this, &GraphPanel::showNotes);
    connect(&state.run, &RunState::stalenessChanged, this, &GraphPanel::showNotes);
    connect(&state.selection, &Selection::changed, this, &GraphPanel::followSelection);
    connect(m_view, &GraphView::aboutToSelect, this, [this] { m_isOwnSelection = true; });
    connect(m_view, &GraphView::nodeActivated, this, &GraphPanel::openCurrentNode);
    connect(m_breadcrumb, &Breadcrumb::levelChosen, this, &GraphPanel::goUpTo);
    showLevel();
}

bool GraphPanel::isBusy() const
{
    return m_loader->isBusy();
}

void GraphPanel::buildActions()
{
    const auto add = [this](const char* name, const QString& text, const QList<QKeySequence>& keys, const auto& act) {
        QAction* action = m_view->addAction(text, this, act);
        action->setObjectName(name);
        action->setShortcuts(keys);
        action->setShortcutContext(Qt::WidgetShortcut);
        action->setToolTip(tr("%1 (%2)").arg(text, keys[0].toString(QKeySequence::NativeText)));
        return action;
    };
    addMoveActions(*m_view, m_state.plan, m_state.selection, [this] { return m_view->selectedModules(); });
    m_view->addAction(QString())->setSeparator(true);
    add("graphOpen", tr("Open"), {Qt::Key_Return, Qt::Key_Enter}, &GraphPanel::openCurrentNode);
    m_up = add("graphUp", tr("Up a Level"), {Qt::Key_Backspace},
               [this] { goUpTo(m_view->level()->flow->levelAbove(m_view->level()->diagram.level)); });
    m_fold = add("graphFold", tr("Unfold or Fold the Repeated Blocks"), {Qt::Key_U}, &GraphPanel::toggleFolds);
    constexpr double kZoomStep = 1.25;
    m_zoomActions = {
        add("graphZoomOut", tr("Zoom Out"), {Qt::Key_Minus}, [this] { m_view->zoomBy(1 / kZoomStep); }),
        add("graphZoomIn", tr("Zoom In"), {Qt::Key_Plus, Qt::Key_Equal}, [this] { m_view->zoomBy(kZoomStep); }),
        add("graphFit", tr("Fit the Whole Level"), {Qt::Key_F}, [this] { m_view->fit(); })};
    m_up->setIconText("↑");
    m_zoomActions[0]->setIconText("−");
    m_zoomActions[1]->setIconText("+");
    m_zoomActions[2]->setIconText(tr("Fit"));
}

void GraphPanel::buildLayout()
{
    auto* bar = new QHBoxLayout;
    bar->setSpacing(0);
    for (QAction* action : QList{m_up, m_fold} + m_zoomActions) {
        auto* button = new QToolButton;
        button->setAutoRaise(true);
        button->setDefaultAction(action);
        button->setAccessibleName(action->text());
        button->setFocusPolicy(Qt::NoFocus); // each has a key in the view
        bar->addWidget(button);
    }
    bar->insertWidget(1, m_breadcrumb, 1);
    m_note->setObjectName("graphNote");
    m_note->setWordWrap(true);
    m_legend->setObjectName("graphLegend");
    m_legend->setTextFormat(Qt::RichText);
    m_legend->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Fixed);
    for (QLabel* label : {m_note, m_legend})
        label->setContentsMargins(6, 0, 6, 2);

    auto* content = new QWidget;
    content->setFocusProxy(m_view);
    QVBoxLayout* column = panelLayout(content);
    column->setSpacing(2);
    column->addLayout(bar);
    column->addWidget(m_note);
    column->addLayout(buildViewWithProgress(), 1);
    column->addWidget(m_legend);
    panelLayout(this, 2)->addWidget(content);
    connect(m_view, &GraphView::backgroundDoubleClicked, content, [content] { toggleFillWindow(*content); });
}

/// The progress lies over the view, since a change of the view's size would start another layout.
QLayout* GraphPanel::buildViewWithProgress()
{
    auto* progress = new ProgressRow(m_loader->work(), ProgressRow::Showing::IfSlow, "cancelGraph");
    progress->setAutoFillBackground(true);
    progress->layout()->setContentsMargins(12, 8, 12, 8);
    m_resume = new QPushButton(tr("Draw the Graph"));
    m_resume->setObjectName("resumeGraph");
    connect(m_resume, &QPushButton::clicked, m_loader, &LevelLoader::resume);
    auto* stack = new QGridLayout;
    stack->addWidget(m_view, 0, 0);
    stack->addWidget(progress, 0, 0, Qt::AlignCenter);
    stack->addWidget(m_resume, 0, 0, Qt::AlignCenter);
    return stack;
}

bool GraphPanel::eventFilter(QObject* /*watched*/, QEvent* event)
{
    const QEvent::Type type = event->type();
    if (type == QEvent::Show || type == QEvent::Hide || type == QEvent::Resize || type == QEvent::FontChange) {
        const QSizeF margins(kColumnGap + 3 * kRowGap, 2 * kRowGap);
        m_loader->setShown(m_view->isVisible(), m_view->font(),
                           QSizeF(m_view->width(), m_view->height() / GraphView::kLeastFramingZoom) - margins);
    }
    if (type == QEvent::PaletteChange) // the view takes the new colours after this filter
        QMetaObject::invokeMethod(this, &GraphPanel::showNotes, Qt::QueuedConnection);
    return false;
}

void GraphPanel::followSelection()
{
    const std::optional<std::size_t> module = m_state.selection.module();
    if (std::exchange(m_isOwnSelection, false) || !module)
        return;
    m_view->markSelected(*module);
    m_loader->reveal(*module);
}

void GraphPanel::showLevel()
{
    const std::shared_ptr<const DrawnLevel>& level = m_loader->level();
    m_view->setLevel(level);
    level ? m_breadcrumb->setLevel(*level->flow, level->diagram.level) : m_breadcrumb->clear();
    m_up->setEnabled(level && level->diagram.level != ModuleTree::kRoot);
    m_fold->setEnabled(level && !level->diagram.foldable.empty());
    const bool isUnfolded = m_fold->isEnabled() && std::ranges::none_of(level->diagram.nodes, &DiagramNode::isFold);
    m_fold->setIconText(isUnfolded ? tr("Fold") : tr("Unfold"));
    showNotes();
}

void GraphPanel::showNotes()
{
    const DrawnLevel* level = m_view->level();
    m_view->setStale(m_state.run.isStale());
    m_legend->setText(level                           ? legendOf(*level, m_view->look())
                      : m_loader->isStopped()         ? tr("Drawing the graph was cancelled.")
                      : m_loader->failure().isEmpty() ? tr("Reading the model's graph…")
                                                      : QString());
    m_note->setText(level ? noteOnLevel(*level, m_state.model, m_loader->failure()) : m_loader->failure());
    m_resume->setVisible(m_loader->isStopped());
    m_note->setHidden(m_note->text().isEmpty());
}

void GraphPanel::openCurrentNode()
{
    const DiagramNode* node = m_view->currentNode();
    if (!node)
        return;
    if (node->isFold())
        m_loader->setFolded(node->modules, false);
    else if (node->kind == DiagramNode::Kind::Module && m_view->level()->flow->hasLevel(node->modules[0]))
        m_loader->openLevel(node->modules[0]);
    else if (m_state.run.figures())
        emit m_state.selection.operationsWanted();
}

/// Opens an enclosing level, and selects there the module that the user comes from.
void GraphPanel::goUpTo(std::size_t level)
{
    const std::vector<std::size_t> levels = m_view->level()->flow->levelsDownTo(m_view->level()->diagram.level);
    const std::size_t left = *(std::ranges::find(levels, level) + 1);
    m_isOwnSelection = true;
    m_state.selection.select({Item::Kind::Module, left});
    m_view->markSelected(left);
    m_view->setFocus();
    m_loader->openLevel(level);
}

void GraphPanel::toggleFolds()
{
    const Diagram& diagram = m_view->level()->diagram;
    m_loader->setFolded(diagram.foldable, std::ranges::none_of(diagram.nodes, &DiagramNode::isFold));
}

} // namespace halfwise
