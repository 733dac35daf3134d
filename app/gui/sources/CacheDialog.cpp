#include "app/gui/sources/CacheDialog.h"

#include "app/gui/widgets/Style.h"
#include "app/sources/Cache.h"
#include "core/base/Text.h"

#include <QBoxLayout>
#include <QDialogButtonBox>
#include <QHeaderView>
#include <QLabel>
#include <QProgressBar>
#include <QPushButton>
#include <QStandardItemModel>
#include <QTableView>

namespace halfwise {

CacheDialog::CacheDialog(QWidget* parent)
    : QDialog(parent), m_summary(new QLabel), m_table(new QTableView), m_progress(new QProgressBar)
{
    setWindowTitle(tr("Cache"));
    m_summary->setObjectName("cacheSummary");
    m_summary->setTextFormat(Qt::PlainText);
    m_summary->setTextInteractionFlags(Qt::TextSelectableByMouse);
    m_summary->setWordWrap(true);
    QLabel* hint =
        mutedLabel(tr("A capture holds samples, lines of the model's code and any weights that no checkpoint "
                      "has. Only you can read the cache. Clearing it keeps what is in use."));
    hint->setWordWrap(true);

    auto* rows = new QStandardItemModel(this);
    rows->setHorizontalHeaderLabels({tr("Entry"), tr("Kind"), tr("Size"), tr("Last used")});
    m_table->setObjectName("cacheEntries");
    m_table->setAccessibleName(tr("Entries"));
    m_table->setModel(rows);
    styleAsList(*m_table);
    m_table->setEditTriggers(QAbstractItemView::NoEditTriggers);
    m_table->setTextElideMode(Qt::ElideMiddle);
    m_table->horizontalHeader()->setSectionResizeMode(QHeaderView::ResizeToContents);
    m_table->horizontalHeader()->setSectionResizeMode(0, QHeaderView::Stretch);

    auto* buttons = new QDialogButtonBox(QDialogButtonBox::Close);
    m_clear = buttons->addButton(tr("Cl&ear the Cache"), QDialogButtonBox::ResetRole);
    m_clear->setObjectName("clearCache");
    m_clear->setAutoDefault(false);
    connect(m_clear, &QPushButton::clicked, this, [this] { refresh(true); });
    connect(buttons, &QDialogButtonBox::rejected, this, &QDialog::reject);

    m_progress->setRange(0, 0);
    m_progress->setTextVisible(false);
    connect(this, &QDialog::finished, &m_jobs, &JobQueue::cancel);
    connect(&m_jobs, &JobQueue::busyChanged, m_progress, &QWidget::setVisible);
    connect(&m_jobs, &JobQueue::failed, m_summary, &QLabel::setText);
    connect(&m_jobs, &JobQueue::progressed, m_summary,
            [this](double /*fraction*/, const QString& stage) { m_summary->setText(stage + "…"); });

    auto* layout = new QVBoxLayout(this);
    for (QWidget* part : std::initializer_list<QWidget*>{m_summary, m_progress, m_table, hint, buttons})
        layout->addWidget(part);
    resize(fontMetrics().averageCharWidth() * 90, fontMetrics().height() * 22);
    refresh(false);
}

void CacheDialog::refresh(bool clears)
{
    auto* rows = static_cast<QStandardItemModel*>(m_table->model());
    rows->setRowCount(0);
    m_clear->setEnabled(false);
    m_jobs.start(clears ? tr("Clearing the cache") : tr("Reading the cache"), [=, this](const Progress& progress) {
        const auto isChosen = [&](const CacheItem& /*item*/) { return !progress.stop.stop_requested(); };
        const QString freed = clears ? tr("Freed %1. ").arg(qt(formatBytes(removeFromCache(isChosen)))) : QString();
        progress.throwIfCancelled();
        const CacheContents contents = readCache();
        QList<QStringList> texts;
        for (const CacheItem& item : contents.items)
            texts.append(QStringList{qt(printable(item.label())), qt(item.kind()), qt(formatBytes(item.bytes)),
                                     qt(item.lastUse())});
        return [=, this, summary = freed + qt(contents.summary()),
                canClear = !std::ranges::all_of(contents.items, &CacheItem::isInUse)] {
            m_summary->setText(summary);
            m_clear->setEnabled(canClear);
            for (const QStringList& row : texts) {
                auto* size = new QStandardItem(row[2]);
                size->setTextAlignment(Qt::AlignRight | Qt::AlignVCenter);
                rows->appendRow(
                    {new QStandardItem(row[0]), new QStandardItem(row[1]), size, new QStandardItem(row[3])});
            }
        };
    });
}

} // namespace halfwise
