#pragma once

#include <QWidget>

class QLabel;
class QPushButton;

namespace halfwise {

class Breadcrumb;
class GraphView;
class LevelLoader;
struct WindowState;

/// The Graph page: one level of the model's data flow, with the plan and the last run on it.
class GraphPanel : public QWidget
{
    Q_OBJECT

public:
    explicit GraphPanel(WindowState& state, QWidget* parent = nullptr);

    /// True while the page prepares another level, or the same one under another plan or run.
    bool isBusy() const;

protected:
    bool eventFilter(QObject* watched, QEvent* event) override;

private:
    void buildActions();
    void buildLayout();
    QLayout* buildViewWithProgress();
    void followSelection();
    void showLevel();
    void showNotes();
    void openCurrentNode();
    void goUpTo(std::size_t level);
    void toggleFolds();

    WindowState& m_state;
    LevelLoader* m_loader;
    GraphView* m_view;
    Breadcrumb* m_breadcrumb;
    QLabel* m_note;
    QLabel* m_legend;
    QPushButton* m_resume = nullptr;
    QAction* m_up = nullptr;
    QAction* m_fold = nullptr;
    QList<QAction*> m_zoomActions;
    bool m_isOwnSelection = false; ///< True if the next change of the `Selection` comes from this page.
};

} // namespace halfwise
