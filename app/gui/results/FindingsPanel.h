#pragma once

#include "app/gui/state/RunState.h"
#include "app/gui/state/Selection.h"
#include "app/gui/widgets/FindingsList.h"

#include <QPushButton>

namespace halfwise {

/// Lists the last run's findings, with buttons that apply their fixes.
class FindingsPanel : public QWidget
{
    Q_OBJECT

public:
    explicit FindingsPanel(const ModelState& modelState, const RunState& run, Selection& selection,
                           QWidget* parent = nullptr);

signals:
    void fixRequested(const halfwise::Fix& fix);

private:
    void listFindings();
    void refreshButtons();

    const RunState& m_run;
    FindingsList* m_list;
    QPushButton* m_fixAll = new QPushButton;
};

} // namespace halfwise
