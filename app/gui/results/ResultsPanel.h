#pragma once

#include "app/gui/Banner.h"
#include "app/gui/Document.h"

#include <QStackedLayout>

namespace halfwise {

/// The last run: its verdict, plots and findings. Before the first, what to do next.
class ResultsPanel : public QWidget
{
    Q_OBJECT

public:
    explicit ResultsPanel(Document& document, QWidget* parent = nullptr);

    /// While the open weights get their model, or that runs, there is nothing to ask of the user.
    void setActivity(bool attaching, bool running);

signals:
    void runRequested();
    void sourceRequested();
    void fixRequested(const std::vector<halfwise::Rule>& rules);

private:
    QWidget* buildPlaceholder();
    QWidget* buildResults();
    void refresh();

    Document& m_document;

    Banner* m_verdict = new Banner(Banner::Closing::Never);
    QStackedLayout* m_pages = new QStackedLayout;
    QLabel* m_advice = new QLabel;
    QPushButton* m_nextStep = new QPushButton;
    bool m_attaching = false;
    bool m_running = false;
};

} // namespace halfwise
