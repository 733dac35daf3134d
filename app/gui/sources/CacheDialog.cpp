#include "app/gui/sources/CacheDialog.h"

#include "app/gui/widgets/Style.h"
#include "app/sources/Cache.h"
#include "core/base/Error.h"
#include "core/base/Text.h"

#include <QBoxLayout>
#include <QDialogButtonBox>
#include <QHeaderView>
#include <QLabel>
#include <QPushButton>
#include <QStandardItemModel>
#include <QTableView>

namespace halfwise {

CacheDialog::CacheDialog(QWidget* parent) : QDialog(parent), m_summary(new QLabel), m_table(new QTableView)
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

    auto* layout = new QVBoxLayout(this);
    for (QWidget* part : std::initializer_list<QWidget*>{m_summary, m_table, hint, buttons})
        layout->addWidget(part);
    resize(fontMetrics().averageCharWidth() * 90, fontMetrics().height() * 22);
    refresh(false);
}

void CacheDialog::refresh(bool clears)
{
    auto& rows = *static_cast<QStandardItemModel*>(m_table->model());
    rows.setRowCount(0);
    m_clear->setEnabled(false);
    try {
        const QString freed = clears ? tr("Freed %1. ").arg(qt(formatBytes(clearCache()))) : QString();
        const CacheContents contents = readCache();
        m_summary->setText(freed + qt(contents.summary()));
        for (const CacheItem& item : contents.items) {
            auto* size = new QStandardItem(qt(formatBytes(item.bytes)));
            size->setTextAlignment(Qt::AlignRight | Qt::AlignVCenter);
            rows.appendRow({new QStandardItem(qt(printable(item.label()))), new QStandardItem(qt(item.kind())), size,
                            new QStandardItem(qt(item.lastUse()))});
            if (!item.isInUse())
                m_clear->setEnabled(true);
        }
    } catch (const Error& error) {
        m_summary->setText(qt(error.what()));
    }
}

} // namespace halfwise
