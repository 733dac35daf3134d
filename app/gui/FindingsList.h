#pragma once

#include "app/gui/FindingsModel.h"

#include <QListView>

namespace halfwise {

/// Findings and notes as wrapped text. A click on a finding selects its module.
class FindingsList : public QListView
{
    Q_OBJECT

public:
    explicit FindingsList(Document& document, QWidget* parent = nullptr);

    /// `plan` is the one that their fixes would edit.
    void display(std::vector<Finding> findings, const std::vector<std::string>& notes, const Plan& plan);
    /// Null if no row is selected.
    const Finding* selected() const;

signals:
    void chosen(const halfwise::Finding& finding);

private:
    FindingsModel m_model;
};

} // namespace halfwise
