#pragma once

#include "app/gui/Banner.h"
#include "app/gui/Menus.h"
#include "app/gui/projects/Recovery.h"

#include <QStackedWidget>

namespace halfwise {

/// Lays out the parts of the window, and connects them.
class MainWindow : public QMainWindow
{
    Q_OBJECT

public:
    explicit MainWindow(QWidget* parent = nullptr);
    ~MainWindow() override;

    Document& document() { return m_document; }
    Workflow& workflow() { return m_workflow; }

protected:
    void closeEvent(QCloseEvent* event) override;
    void dragEnterEvent(QDragEnterEvent* event) override;
    void dropEvent(QDropEvent* event) override;

private:
    QWidget* buildWorkspace();
    void connectMessages();
    void showWelcome(bool isShown);
    void showTitle();

    Document m_document;
    Workflow m_workflow{m_document};
    WeightScan m_scan{m_document};
    Prompts m_prompts{*this, m_document, m_workflow, m_scan};
    Recents m_recents{m_document};
    Recovery m_recovery{m_document, m_workflow};
    Banner* m_messages = new Banner(Banner::Closing::ByButton);
    QStackedWidget* m_screens = new QStackedWidget; ///< the welcome page, and the open model
    Pages* m_pages;
    Menus m_menus;
    bool m_showsFailure = false;
    bool m_mayClose = false;
};

} // namespace halfwise
