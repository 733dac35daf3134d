#pragma once

#include "app/gui/shell/Menus.h"
#include "app/gui/state/WindowState.h"
#include "app/gui/welcome/Recovery.h"
#include "app/gui/widgets/Banner.h"

#include <QStackedWidget>

namespace halfwise {

/// Lays out the parts of the window, and connects them.
class MainWindow : public QMainWindow
{
    Q_OBJECT

public:
    explicit MainWindow(QWidget* parent = nullptr);
    ~MainWindow() override;

    WindowState& state() { return m_state; }
    Controllers& controllers() { return m_controllers; }

protected:
    void closeEvent(QCloseEvent* event) override;
    void dragEnterEvent(QDragEnterEvent* event) override;
    void dropEvent(QDropEvent* event) override;

private:
    QWidget* buildWelcomePage();
    void connectWorkspace();
    void connectMessages();
    void showWelcome(bool isShown);
    void showTitle();

    WindowState m_state;
    Controllers m_controllers{m_state};
    WeightScan m_scan{m_state.model, m_state.plan};
    Prompts m_prompts{*this, m_state, m_controllers, m_scan};
    Recents m_recents{m_state};
    Recovery m_recovery{m_state, m_controllers.projects};
    Banner* m_messages = new Banner(Banner::Closing::ByButton);
    QStackedWidget* m_screens = new QStackedWidget; ///< Shows either the welcome page or the open model.
    Workspace* m_workspace;
    Menus m_menus;
    QToolBar* m_toolBar;
    bool m_mayClose = false;
};

} // namespace halfwise
