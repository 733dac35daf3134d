#pragma once

#include "app/gui/tasks/JobQueue.h"

#include <QDialog>

class QLabel;
class QProgressBar;
class QTableView;

namespace halfwise {

/// Lists the entries of this computer's cache, and lets the user clear it.
class CacheDialog : public QDialog
{
    Q_OBJECT

public:
    explicit CacheDialog(QWidget* parent = nullptr);

private:
    /// Lists the cache, after clearing it if `clears`. Closing the dialog stops that.
    void refresh(bool clears);

    QLabel* m_summary;
    QTableView* m_table;
    QProgressBar* m_progress;
    QPushButton* m_clear = nullptr;
    JobQueue m_jobs;
};

} // namespace halfwise
