#pragma once

#include "app/gui/state/WindowState.h"
#include "app/gui/widgets/Banner.h"

#include <QStackedLayout>

namespace halfwise {

/// The Activations page, with the last run's verdict, plots and findings. Before a run, it says what to do next.
class ResultsPanel : public QWidget
{
    Q_OBJECT

public:
    explicit ResultsPanel(WindowState& state, QWidget* parent = nullptr);

    /// Tells the page that a model is being attached or is running, so that it does not prompt the user to start that.
    void setActivity(bool attaching, bool running);

signals:
    void runRequested();
    void sourceRequested();
    void fixRequested(const halfwise::Fix& fix);

private:
    QWidget* buildPlaceholder();
    QWidget* buildResults();
    void refresh();

    WindowState& m_state;

    Banner* m_verdict = new Banner(Banner::Closing::Never);
    QStackedLayout* m_pages = new QStackedLayout;
    QLabel* m_advice = new QLabel;
    QPushButton* m_nextStep = new QPushButton;
    bool m_attaching = false;
    bool m_running = false;
};

} // namespace halfwise
