#include "app/gui/widgets/NameColumn.h"

#include <QEvent>
#include <QHeaderView>
#include <QTableView>

#include <optional>

namespace halfwise {
namespace {

class NameColumnFitter : public QObject
{
public:
    explicit NameColumnFitter(QTableView& table) : QObject(table.viewport()), m_table(table)
    {
        table.horizontalHeader()->setSectionResizeMode(0, QHeaderView::Fixed);
        table.viewport()->installEventFilter(this);
        connect(table.horizontalHeader(), &QHeaderView::sectionResized, this, [this](int column) {
            if (column > 0)
                fit();
        });
        connect(table.model(), &QAbstractItemModel::modelReset, this, [this] {
            m_wanted.reset();
            fit();
        });
    }

protected:
    bool eventFilter(QObject* /*watched*/, QEvent* event) override
    {
        if (event->type() == QEvent::Resize || event->type() == QEvent::Show)
            fit();
        return false;
    }

private:
    /// Of many rows it measures a sample, and the slack is for the longer names among the rest.
    int wantedWidth() const
    {
        constexpr int kMostMeasured = 500;
        const QAbstractItemModel& rows = *m_table.model();
        QString longest = rows.headerData(0, Qt::Horizontal).toString();
        const int stride = (rows.rowCount() / kMostMeasured) | 1; // an even one would see only weights, or only biases
        for (int row = 0; row < rows.rowCount(); row += stride) {
            if (QString name = rows.index(row, 0).data().toString(); name.size() > longest.size())
                longest = std::move(name);
        }
        return m_table.fontMetrics().horizontalAdvance(longest) + m_table.fontMetrics().averageCharWidth() * 8;
    }

    void fit()
    {
        if (!m_table.isVisible())
            return;
        if (!m_wanted)
            m_wanted = wantedWidth();
        QHeaderView& header = *m_table.horizontalHeader();
        const int room = m_table.viewport()->width() - header.length() + header.sectionSize(0);
        header.resizeSection(0, std::min(*m_wanted, std::max(room, m_table.fontMetrics().averageCharWidth() * 12)));
    }

    QTableView& m_table;
    std::optional<int> m_wanted;
};

} // namespace

void fitNameColumn(QTableView& table)
{
    new NameColumnFitter(table);
}

} // namespace halfwise
