#pragma once

#include <QDialog>

class QLabel;
class QTableView;

namespace halfwise {

/// Lists what this computer's cache holds, and clears it.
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
