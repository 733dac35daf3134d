#pragma once

#include "app/gui/results/FindingsList.h"

#include <QPushButton>

namespace halfwise {

/// The findings, with buttons for their fixes.
class FindingsPanel : public QWidget
{
    Q_OBJECT

public:
    explicit FindingsPanel(Document& document, QWidget* parent = nullptr);

signals:
    void fixRequested(const std::vector<halfwise::Rule>& rules);

private:
    void listFindings();
    void refreshButtons();

    Document& m_document;
    FindingsList* m_list = new FindingsList(m_document);
    QPushButton* m_fixAll = new QPushButton;
};

} // namespace halfwise
