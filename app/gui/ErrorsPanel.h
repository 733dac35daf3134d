#pragma once

#include "app/gui/Banner.h"
#include "app/gui/ModuleTable.h"

#include <QSplitter>

namespace halfwise {

/// Each module's own error in the last run beside what it inherits, as a plot and a table.
class ErrorsPanel : public QWidget
{
    Q_OBJECT

public:
    explicit ErrorsPanel(Document& document, QWidget* parent = nullptr);

signals:
    void runRequested();

private:
    void showReport();
    void refresh();

    Document& m_document;
    Banner* m_advice = new Banner(Banner::Closing::Never);
    QSplitter* m_results = new QSplitter(Qt::Vertical);
    ModuleTable* m_table;
};

} // namespace halfwise
