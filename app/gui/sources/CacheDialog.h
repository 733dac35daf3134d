#pragma once

#include <QDialog>

class QLabel;
class QTableView;

namespace halfwise {

/// Lists the entries of this computer's cache, and lets the user clear it.
class CacheDialog : public QDialog
{
    Q_OBJECT

public:
    explicit CacheDialog(QWidget* parent = nullptr);

private:
    void refresh(bool clears);

    QLabel* m_summary;
    QTableView* m_table;
    QPushButton* m_clear = nullptr;
};

} // namespace halfwise
