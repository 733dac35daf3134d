#pragma once

#include "app/gui/Banner.h"
#include "app/gui/results/ModuleTable.h"

namespace halfwise {

/// Each module's own error in the last run beside what it inherits, as a plot and a table.
class ErrorsPanel : public QWidget
{
    Q_OBJECT

public:
    explicit ErrorsPanel(Document& document, QWidget* parent = nullptr);

signals:
    void runRequested();

protected:
    void showEvent(QShowEvent* event) override;

private:
    void showReport();
    void refresh();

    Document& m_document;
    Banner* m_advice = new Banner(Banner::Closing::Never);
    QWidget* m_results = nullptr;
    ModuleTable* m_table;
    bool m_isListed = false; ///< the table waits until it shows
};

} // namespace halfwise
