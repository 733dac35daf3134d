#pragma once

#include "app/gui/tasks/JobQueue.h"
#include "app/gui/widgets/findings/FindingsList.h"
#include "core/report/findings/SourceExcerpt.h"

#include <QLabel>
#include <QPlainTextEdit>
#include <QPushButton>

namespace halfwise {

/// Shows the code of a list's current finding in its context, with its replacement as a diff. It hides while the
/// finding has no place in the code.
class SourceView : public QWidget
{
    Q_OBJECT

public:
    SourceView(const ModelState& modelState, const FindingsList& findings, QWidget* parent = nullptr);

protected:
    void changeEvent(QEvent* event) override;
    void resizeEvent(QResizeEvent* event) override;

private:
    void display(const Finding* finding);
    void showLines(std::vector<SourceLine> lines);
    void colorLines();
    void scrollToStatement();

    const ModelState& m_modelState;
    QLabel* m_place = new QLabel;
    QPushButton* m_copy = new QPushButton;
    QPlainTextEdit* m_code = new QPlainTextEdit;
    Finding m_finding;
    std::vector<SourceLine> m_lines;
    JobQueue m_reader;
};

} // namespace halfwise
