#include "app/gui/welcome/WelcomePage.h"

#include "app/gui/widgets/Banner.h"
#include "app/gui/widgets/PathField.h"
#include "app/gui/widgets/Style.h"

#include <QPainter>
#include <QStyledItemDelegate>

namespace halfwise {
namespace {

constexpr int kDetailRole = Qt::UserRole;

/// A title, with a line in smaller type under it.
class TitleAndPlaceDelegate : public QStyledItemDelegate
{
public:
    using QStyledItemDelegate::QStyledItemDelegate;

    QSize sizeHint(const QStyleOptionViewItem& option, const QModelIndex& /*index*/) const override
    {
        return {1, option.fontMetrics.height() * 2 + 12};
    }

    void paint(QPainter* painter, const QStyleOptionViewItem& option, const QModelIndex& index) const override
    {
        const bool isActive = option.state.testAnyFlags(QStyle::State_MouseOver | QStyle::State_HasFocus);
        const bool isEnabled = option.state.testFlag(QStyle::State_Enabled);
        if (isActive && isEnabled)
            painter->fillRect(option.rect,
                              tinted(option.palette.base().color(), option.palette.highlight().color(), 0.14));
        QRect line = option.rect.adjusted(8, 6, -8, 0);
        for (const int role : {int{Qt::DisplayRole}, kDetailRole}) {
            painter->setPen(role == kDetailRole || !isEnabled ? mutedText(QPalette()) : option.palette.text().color());
            painter->drawText(
                line, option.fontMetrics.elidedText(index.data(role).toString(), Qt::ElideMiddle, line.width()));
            line.translate(0, option.fontMetrics.height());
        }
    }
};

/// One click or Enter calls `choose` with the row.
QListWidget* listOfLinks(const char* name, const QString& title, const std::function<void(std::size_t)>& choose)
{
    auto* list = new QListWidget;
    list->setObjectName(name);
    list->setAccessibleName(title);
    list->setItemDelegate(new TitleAndPlaceDelegate(list));
    list->setSelectionMode(QListWidget::NoSelection);
    list->setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
    list->viewport()->setCursor(Qt::PointingHandCursor);
    list->viewport()->setAttribute(Qt::WA_Hover);
    const auto chooseCurrent = [=] {
        if (list->currentItem())
            choose(static_cast<std::size_t>(list->currentRow()));
    };
    QObject::connect(list, &QListWidget::clicked, list, chooseCurrent);
    QAction* enter = list->addAction(QString(), list, chooseCurrent);
    enter->setShortcuts({Qt::Key_Return, Qt::Key_Enter});
    enter->setShortcutContext(Qt::WidgetShortcut);
    return list;
}

QListWidgetItem* addLink(QListWidget& list, const QString& title, const QString& detail)
{
    auto* item = new QListWidgetItem(title, &list);
    item->setData(kDetailRole, detail);
    item->setData(Qt::AccessibleDescriptionRole, detail);
    return item;
}

} // namespace

WelcomePage::WelcomePage(const OpeningController& opening, Recents& recents, Recovery& recovery, QWidget* parent)
    : QWidget(parent), m_recents(recents), m_recovery(recovery)
{
    const int line = fontMetrics().height();
    auto* logo = new QLabel;
    logo->setPixmap(applicationIcon().pixmap(QSize(3, 3) * line, devicePixelRatioF()));
    auto* words = new QVBoxLayout;
    words->setSpacing(0);
    words->addWidget(headingLabel(QStringLiteral("Halfwise"), 2));
    words->addWidget(mutedLabel(tr("See where a PyTorch model breaks in low precision, mend it, and export it.")));
    auto* heading = new QHBoxLayout;
    heading->setSpacing(line);
    heading->addWidget(logo);
    heading->addLayout(words, 1);

    auto* column = new QWidget;
    column->setMaximumWidth(fontMetrics().averageCharWidth() * 145);
    auto* parts = new QVBoxLayout(column);
    parts->setSpacing(line);
    parts->addStretch(1);
    parts->addLayout(heading);
    m_leftovers->setSpacing(4);
    parts->addLayout(m_leftovers);
    parts->addLayout(buildOpening());
    parts->addLayout(buildTasks());
    parts->addLayout(buildLists(), 100);
    parts->addStretch(2);
    auto* layout = new QHBoxLayout(this);
    layout->addStretch(1);
    layout->addWidget(column, 100);
    layout->addStretch(1);
    setFocusProxy(m_name);

    connect(&recents, &Recents::changed, this, &WelcomePage::listRecents);
    connect(&recovery, &Recovery::leftoversFound, this, &WelcomePage::listLeftovers);
    connect(&opening, &OpeningController::examplesRead, this, &WelcomePage::listExamples);
    const JobQueue& jobs = opening.jobs();
    connect(&jobs, &JobQueue::busyChanged, this, [this, column, &jobs] {
        column->setEnabled(jobs.acceptsJobs());
        if (isVisible() && column->isEnabled())
            m_name->setFocus();
    });
}

QLayout* WelcomePage::buildOpening()
{
    m_name->setObjectName("hubId");
    m_name->setAccessibleName(tr("A model's id or path"));
    m_name->setPlaceholderText(tr("A Hugging Face id such as google/flan-t5-small, timm:NAME, or a path"));
    m_name->setTextMargins(4, 4, 4, 4);
    auto* row = new QHBoxLayout;
    row->addWidget(m_name, 1);
    const auto addButton = [&](const QString& text, const auto& slot) {
        auto* button = new QPushButton(text);
        button->setMinimumHeight(m_name->sizeHint().height());
        connect(button, &QPushButton::clicked, this, slot);
        row->addWidget(button);
        return button;
    };
    QPushButton* open = addButton(tr("Open"), [this] { emit pathChosen(qt(typedPath(m_name->text().trimmed()))); });
    open->setEnabled(false);
    row->addSpacing(fontMetrics().height());
    addButton(tr("Choose a File…"), &WelcomePage::fileDialogWanted);
    addButton(tr("Choose a Folder…"), &WelcomePage::folderDialogWanted);
    connect(m_name, &QLineEdit::textChanged, open,
            [open](const QString& text) { open->setEnabled(!text.trimmed().isEmpty()); });
    connect(m_name, &QLineEdit::returnPressed, open, &QPushButton::click);

    auto* part = new QVBoxLayout;
    part->setSpacing(6);
    part->addLayout(row);
    part->addWidget(mutedLabel(tr("Or drop a checkpoint, a GGUF file, a model's folder or your model.py on this "
                                  "window. Drop two checkpoints to compare them.")));
    return part;
}

QLayout* WelcomePage::buildTasks()
{
    auto* row = new QHBoxLayout;
    row->setSpacing(fontMetrics().height() * 3 / 4);
    const auto addTask = [&](const char* name, const QString& title, const QString& explanation, const QString& action,
                             void (WelcomePage::*wanted)()) {
        auto* card = new QFrame;
        card->setFrameShape(QFrame::StyledPanel);
        card->setBackgroundRole(QPalette::Base);
        card->setAutoFillBackground(true);
        QLabel* words = mutedLabel(explanation);
        words->setWordWrap(true);
        words->setAlignment(Qt::AlignTop);
        auto* button = new QPushButton(action);
        button->setObjectName(name);
        connect(button, &QPushButton::clicked, this, wanted);
        auto* layout = new QVBoxLayout(card);
        layout->setContentsMargins(12, 10, 12, 12);
        layout->setSpacing(6);
        layout->addWidget(headingLabel(title, 1.15));
        layout->addWidget(words, 1);
        layout->addWidget(button, 0, Qt::AlignLeft);
        row->addWidget(card, 1);
    };
    addTask("watchTask", tr("Why is it NaN?"),
            tr("Open a model above and try fp16. Or run your script unchanged, and see the line where it begins."),
            tr("Watch a Script…"), &WelcomePage::watchWanted);
    addTask("fitTask", tr("Make it smaller"),
            tr("Find the most accurate plan within a size, and see which answers it changes."),
            tr("Fit a Model into a Size…"), &WelcomePage::fitWanted);
    addTask("diffTask", tr("Is it still the same model?"),
            tr("See which tensors differ between two checkpoints of any format, and by how much."),
            tr("Compare Two Checkpoints…"), &WelcomePage::diffWanted);
    return row;
}

QLayout* WelcomePage::buildLists()
{
    m_exampleList =
        listOfLinks("examples", tr("Examples"), [this](std::size_t row) { emit exampleChosen(m_examples.at(row)); });
    m_recentList = listOfLinks("recents", tr("Recent"), [this](std::size_t row) {
        emit recentChosen(m_listed.at(row).project, m_listed.at(row).file);
    });

    constexpr int kFewestRows = 3;
    constexpr int kMostRows = 8;
    const int rowHeight = fontMetrics().height() * 2 + 12;
    auto* lists = new QHBoxLayout;
    lists->setSpacing(fontMetrics().height() * 3 / 4);
    for (QListWidget* list : {m_recentList, m_exampleList}) {
        list->setMinimumHeight(kFewestRows * rowHeight);
        list->setMaximumHeight(kMostRows * rowHeight + 2 * list->frameWidth());
        QLabel* heading = headingLabel(list->accessibleName());
        auto* titled = new QWidget;
        QVBoxLayout* layout = panelLayout(titled);
        layout->addWidget(heading);
        layout->addWidget(list);
        heading->setFixedHeight(heading->sizeHint().height());
        titled->setMaximumHeight(heading->maximumHeight() + layout->spacing() + list->maximumHeight());
        lists->addWidget(titled, 1);
    }
    return lists;
}

void WelcomePage::listExamples(const std::vector<Example>& examples)
{
    m_examples = examples;
    m_exampleList->clear();
    for (const Example& example : examples)
        addLink(*m_exampleList, qt(example.title), qt(example.model()));
    if (examples.empty())
        addLink(*m_exampleList, tr("The examples need PyTorch"), tr("'halfwise doctor' says what is missing."))
            ->setFlags({});
}

void WelcomePage::showEvent(QShowEvent* /*event*/)
{
    listRecents();
    m_recents.lookForFiles();
    m_recovery.lookForLeftovers();
    m_name->setFocus();
}

void WelcomePage::listRecents()
{
    if (!isVisible())
        return;
    m_listed = m_recents.present();
    m_recentList->clear();
    for (const Recents::Entry& entry : m_listed)
        addLink(*m_recentList, entry.title(), entry.place() == entry.title() ? tr("By its name") : entry.place());
    m_recentList->parentWidget()->setVisible(!m_listed.empty());
}

void WelcomePage::listLeftovers(const std::vector<Recovery::Leftover>& leftovers)
{
    qDeleteAll(findChildren<Banner*>("leftover"));
    constexpr int kMostShown = 3;
    for (const Recovery::Leftover& leftover : leftovers) {
        if (m_leftovers->count() == kMostShown)
            break;
        auto* offer = new Banner(Banner::Closing::Never);
        offer->setObjectName("leftover");
        auto* discard = new QPushButton(tr("Discard"));
        discard->setObjectName("discardLeftover");
        offer->layout()->addWidget(discard);
        connect(discard, &QPushButton::clicked, this, [this, leftover] { m_recovery.discard(leftover); });
        m_leftovers->addWidget(offer);
        offer->display(tr("Halfwise ended with unsaved work on %1, from %2.")
                           .arg(qt(leftover.project.title), QLocale().toString(leftover.time, "d MMM, HH:mm")),
                       severityColor(Severity::Warning), tr("Recover"),
                       [this, leftover] { emit consentWanted([this, leftover] { m_recovery.recover(leftover); }); });
    }
}

} // namespace halfwise
