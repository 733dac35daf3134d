#pragma once

#include "app/gui/state/WindowState.h"
#include "app/gui/widgets/Banner.h"
#include "app/gui/widgets/ModuleTable.h"

namespace halfwise {

/// The Errors page, which shows each module's own and inherited error in the last run, as a plot and a table.
class ErrorsPanel : public QWidget
{
    Q_OBJECT

public:
    explicit ErrorsPanel(WindowState& state, QWidget* parent = nullptr);

signals:
    void runRequested();

protected:
    void showEvent(QShowEvent* event) override;

private:
    void showReport();
    void refresh();

    WindowState& m_state;
    Banner* m_advice = new Banner(Banner::Closing::Never);
    QWidget* m_results = nullptr;
    ModuleTable* m_table;
    bool m_isListed = false; ///< True if the table of errors is up to date. A hidden page does not refill it.
};

} // namespace halfwise
