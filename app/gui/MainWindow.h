#pragma once

#include "app/gui/Banner.h"
#include "app/gui/Pages.h"
#include "app/gui/RunSettings.h"
#include "app/gui/sources/SourceDialogs.h"

#include <QMainWindow>

namespace halfwise {

/// Lays out the panels and connects the menus to the workflow.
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

private:
    /// Asks first if the plan has changes that are neither saved nor exported, or if a long training run is unsaved.
    void afterConsent(const std::function<void()>& discardPlan, bool losesPlan = true);
    /// Empty if nothing would be lost.
    QString unsavedWork(bool withPlan = true);
    void buildActions();
    void buildPanels();
    void connectMessages();
    void refreshActions();
    void askToSavePlan();
    void askForExport();
    void askToSaveRecord();
    /// With a suggested name it asks where to save, and with no filter for a folder.
    void askForFile(const QString& title, const QString& filter, const QString& suggested,
                    const std::function<void(const QString&)>& use);

    Document m_document;
    Workflow m_workflow{m_document};
    Banner* m_messages = new Banner(Banner::Closing::ByButton);
    RunSettings* m_settings = new RunSettings(m_document);
    Pages* m_pages = new Pages(m_document, m_workflow);
    SourceDialogs m_sources{*this, m_document, m_workflow, [this](const auto& action) { afterConsent(action); }};
    QAction* m_editSource = nullptr;
    QAction* m_recapture = nullptr;
    QAction* m_measure = nullptr;
    QAction* m_search = nullptr;
    QAction* m_train = nullptr;
    QAction* m_addRecord = nullptr;
    QAction* m_saveRecord = nullptr;
    QAction* m_run = nullptr;
    QAction* m_verify = nullptr;
    QList<QAction*> m_exportActions;
    QList<QAction*> m_openActions;
    QList<QAction*> m_planActions;
    bool m_mayClose = false;
    QString m_folder; ///< of the last file chosen
};

} // namespace halfwise
