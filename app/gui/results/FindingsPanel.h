#pragma once

#include "app/gui/state/RunState.h"
#include "app/gui/widgets/findings/FindingsList.h"

namespace halfwise {

/// Lists the last run's findings and notes, beside the code of the current finding.
class FindingsPanel : public QWidget
{
    Q_OBJECT

public:
    explicit FindingsPanel(const ModelState& modelState, const RunState& run, Selection& selection,
                           QWidget* parent = nullptr);

    bool hasFindings() const { return m_list->currentFinding() != nullptr; }

signals:
    void changed();
    void fixRequested(const halfwise::Fix& fix);

private:
    void listFindings();

    const RunState& m_run;
    FindingsList* m_list;
};

} // namespace halfwise
