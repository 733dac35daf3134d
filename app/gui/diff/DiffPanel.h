#pragma once

#include "app/gui/controllers/running/ComparisonController.h"
#include "app/gui/diff/UnmatchedModel.h"
#include "app/gui/widgets/Banner.h"
#include "app/gui/widgets/ModuleTable.h"
#include "app/gui/widgets/PathField.h"

namespace halfwise {

/// The Diff page, which shows by module what differs between the open checkpoint and another.
class DiffPanel : public QWidget
{
    Q_OBJECT

public:
    DiffPanel(WindowState& state, ComparisonController& controller, QWidget* parent = nullptr);

private:
    bool canCompare() const;
    void compare();
    void showResult();

    WindowState& m_state;
    ComparisonController& m_controller;
    QPushButton* m_compare = new QPushButton;
    PathField* m_other;
    Banner* m_verdict = new Banner(Banner::Closing::Never);
    ModuleTable* m_changes;
    QTableView* m_unmatched = new QTableView;
    UnmatchedModel* m_unmatchedRows = new UnmatchedModel(this);
};

} // namespace halfwise
