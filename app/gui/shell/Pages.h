#pragma once

#include "app/gui/benchmark/BenchmarkPanel.h"
#include "app/gui/compare/ComparePanel.h"
#include "app/gui/controllers/Controllers.h"
#include "app/gui/controllers/scanning/WeightScan.h"
#include "app/gui/quality/QualityPanel.h"
#include "app/gui/search/SearchPanel.h"
#include "app/gui/training/TrainingPanel.h"

#include <QTabWidget>

namespace halfwise {

/// The window's pages, of which the tabs show those of one step of the user's work. They turn to a page when it has a
/// result that the user asked for.
class Pages : public QTabWidget
{
    Q_OBJECT

public:
    enum class Step { Inspect, Cause, Plan, Check };
    /// The pages, in the order of their tabs.
    enum class Page {
        Weights,
        Data,
        Diff,
        Graph,
        Activations,
        Operations,
        Errors,
        Training,
        Search,
        Formats,
        Compare,
        Quality,
        Benchmark
    };

    Pages(WindowState& state, Controllers& controllers, WeightScan& scan, QWidget* parent = nullptr);

    Step step() const;
    /// True if the current page is about the last run's forward passes.
    bool showsRun() const { return step() == Step::Cause && currentWidget() != m_training; }
    void turnTo(Page page) { setCurrentIndex(static_cast<int>(page)); }
    /// Turns to the page of a step that was shown last.
    void turnTo(Step step);
    /// Returns an action for each page, with its key.
    QList<QAction*> pageActions();

    void train() { m_training->train(); }
    void measure();
    void evaluate();
    void estimateFormats();
    void namePlan();
    /// Shows the Find a Plan page. Also starts a search if that page was already showing, or has an earlier search.
    void search();
    /// Returns the Training page's optimiser if the user works with training or the plan has training settings.
    std::optional<OptimizerSettings> optimizer() const;
    /// Returns what the Save Record command saves: the training run on the Training page, and otherwise the last run.
    RecordController::Subject recordSubject() const
    {
        return currentWidget() == m_training ? RecordController::Subject::Training : RecordController::Subject::Run;
    }

signals:
    void saveRequested();
    void runRequested();
    void plotSaveRequested(halfwise::Plot& plot);

private:
    void showTabsOfStep();
    void followResults();

    WindowState& m_state;
    Controllers& m_controllers;
    QWidget* m_formats;
    SearchPanel* m_search;
    ComparePanel* m_compare;
    TrainingPanel* m_training;
    BenchmarkPanel* m_benchmark;
    QualityPanel* m_quality;
    std::map<Step, int> m_lastPages;
    QString m_title; ///< The open model's title, which stays the same when a checkpoint gets its model attached.
    bool m_turnsToResults = false; ///< True to switch to a page about the run when a run's results next arrive.
};

} // namespace halfwise
