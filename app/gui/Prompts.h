#pragma once

#include "app/gui/sources/SourceDialogs.h"
#include "app/gui/weights/WeightScan.h"

namespace halfwise {

class Plot;

/// Asks the user for files and for consent, and hands the answers to the workflow. No dialog blocks.
class Prompts : public QObject
{
    Q_OBJECT

public:
    Prompts(QWidget& window, Document& document, Workflow& workflow, WeightScan& scan);

    SourceDialogs& sources() { return m_sources; }
    /// Sentences on what is unsaved: the plans, or a long training run. Empty if nothing would be lost.
    QString unsavedWork(bool withPlans = true) const;
    /// Asks first if there is any.
    void afterConsent(const std::function<void()>& proceed, bool losesPlans = true);

    /// A model, a project, a record, the user's code, or a plan for the open model.
    void openPath(const QString& path);
    void openExample(const Example& example);
    void openRecent(const Project& project, const QString& file);
    void askToOpenFile();
    void askToOpenFolder();
    void askToLoadPlan();
    void askToAddRecord();

    /// It asks for a name if the project has none, or with `asNew`. `then` runs once it is saved.
    void saveProject(bool asNew, const std::function<void()>& then = {});
    void askToSavePlan();
    void askToSaveRecord(Workflow::Recorded what);
    void askToSaveReport();
    void askToSavePlot(Plot& plot);
    void askToExport(const std::optional<SnippetOptimizer>& optimizer);

private:
    /// With a suggested name it asks where to save, and with no filter for a folder.
    void askForFile(const QString& title, const QString& filter, const QString& suggested,
                    const std::function<void(const QString&)>& use);
    /// The model's, with no extension.
    QString baseName() const;

    QWidget& m_window;
    Document& m_document;
    Workflow& m_workflow;
    WeightScan& m_scan;
    SourceDialogs m_sources{m_window, m_document, m_workflow, [this](const auto& action) { afterConsent(action); }};
    QString m_folder; ///< of the last file chosen
};

} // namespace halfwise
