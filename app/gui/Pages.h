#pragma once

#include "app/gui/plans/ComparePanel.h"
#include "app/gui/plans/GainsPanel.h"
#include "app/gui/search/SearchPanel.h"
#include "app/gui/training/TrainingPanel.h"
#include "app/gui/weights/WeightScan.h"

#include <QTabWidget>

namespace halfwise {

/// The last run, the weights, the search, the named plans, the training runs and the gains, one at a time. It turns to
/// whichever has news.
class Pages : public QTabWidget
{
    Q_OBJECT

public:
    Pages(Document& document, Workflow& workflow, WeightScan& scan, QWidget* parent = nullptr);

    void train() { m_training->train(); }
    void measure();
    void namePlan();
    /// Only turns to that page the first time, since the goal is set there.
    void search();
    /// That of the Training page, if the user is at work there or the plan has settings for training.
    std::optional<SnippetOptimizer> optimizer() const;
    /// What a record would be saved of, while this page shows.
    Workflow::Recorded recorded() const
    {
        return currentWidget() == m_training ? Workflow::Recorded::Training : Workflow::Recorded::Run;
    }

signals:
    void saveRequested();
    void runRequested();
    void sourceRequested();
    void plotSaveRequested(halfwise::Plot& plot);

private:
    Document& m_document;
    Workflow& m_workflow;
    SearchPanel* m_search;
    ComparePanel* m_compare;
    TrainingPanel* m_training;
    GainsPanel* m_gains;
    QString m_title; ///< of the document, which keeps it when its model is attached
    bool m_turnsToResults =
        false; ///< when the next figures come: the user has asked for them, or has just opened the model
};

} // namespace halfwise
