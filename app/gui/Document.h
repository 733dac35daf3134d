#pragma once

#include "app/gui/Item.h"
#include "app/gui/plans/PlanShelf.h"
#include "app/gui/training/Trials.h"
#include "core/plan/Pins.h"
#include "core/plan/Resolution.h"
#include "core/plan/Totals.h"
#include "core/report/SearchReport.h"

#include <QObject>
#include <QUndoStack>

#include <bitset>

namespace halfwise {

/// A set of lanes, by their positions in `kLanes`.
using LaneSet = std::bitset<kLanes.size()>;

/// The open model, its plan, the last run and search, the training runs and the selection. Every panel shows this
/// state and no other.
class Document : public QObject
{
    Q_OBJECT

public:
    using QObject::QObject;

    /// What is kept with a model, apart from its plan.
    struct Keeping {
        std::vector<NamedPlan> plans;
        QString projectFile;
        bool isSaved = true;
    };

    void open(Model model, std::shared_ptr<const ModuleTree> tree, QString title, const Plan& plan);
    void open(Model model, std::shared_ptr<const ModuleTree> tree, QString title, const Plan& plan, Keeping keeping);
    /// The same model on another machine. The plan, its undo steps and the training runs stay.
    void relocate(Model model, std::shared_ptr<const ModuleTree> tree);
    /// Null until a model is open.
    const std::shared_ptr<const ModuleTree>& tree() const { return m_tree; }
    const Model& model() const { return m_model; }
    const QString& title() const { return m_title; }
    /// Counts the models that were opened.
    int generation() const { return m_generation; }
    bool canRun() const { return m_tree && m_tree->checkpoint().hasGraph; }
    /// Then there is the outline of a model, with no values.
    bool isRecord() const { return m_tree && Record::isRecord(m_tree->checkpoint()); }
    std::string nameOf(Item item) const;

    /// Empty until it is saved as a project, or opened from one.
    const QString& projectFile() const { return m_projectFile; }
    Project project() const;
    void markSaved(const QString& projectFile);
    /// Whether the plan is neither saved nor exported, or the named ones are not saved.
    bool hasUnsavedPlans() const { return !m_undoStack.isClean() || !m_shelf.isSaved(); }

    const RunOptions& runOptions() const { return m_options; }
    /// It takes the device, the reference and `exact`.
    void setRunOptions(const RunOptions& options);

    const Plan& plan() const { return m_plan; }
    /// With the repairs of its run, if it has had one.
    std::optional<CheckedPlan> checkedPlan() const;
    PlanToWrite planToWrite() const;
    const Resolution& resolution() const { return m_resolution; }
    std::uint64_t storedBytes() const { return m_storedBytes; }
    const Totals& totals(std::size_t module) const { return m_totals[module]; }
    /// The one dtype of the module and of all that a plan can change beneath it, if they have one.
    std::optional<DType> uniformDType(std::size_t module) const;
    /// Whether the module, or anything that a plan can change beneath it, has that one of a plan's dtypes.
    bool holds(std::size_t module, Precision precision) const;
    /// The same for its tensors as they are stored.
    std::optional<DType> storedDType(std::size_t module) const;
    /// Whether a plan can change it, or anything beneath it.
    bool isMovable(Item item) const;
    QUndoStack& undoStack() { return m_undoStack; }

    /// What a move would make of the present plan.
    struct Move {
        Plan plan;
        Resolution resolution;
        QString description;
    };
    Move prepareMove(const std::vector<Item>& items, Precision precision) const;
    /// A saved plan's input: rules were covered by its saved dtypes. After an edit they match nothing in a bare
    /// checkpoint.
    Plan withoutIdleRules(Plan edited) const;
    /// One undo step, unless nothing would change.
    void move(const std::vector<Item>& items, Precision precision) { move(prepareMove(items, precision)); }
    void move(Move prepared);
    /// One undo step. Throws, and changes nothing, if the plan does not fit the model.
    void replacePlan(const Plan& plan, const QString& description);

    PlanShelf& shelf() { return m_shelf; }
    /// One undo step.
    void replaceNamedPlans(std::vector<NamedPlan> plans, const QString& description);

    bool isPinned(Item item) const
    {
        return item.kind == Item::Kind::Tensor ? m_pinned.tensors[item.index] : m_pinned.modules[item.index];
    }
    /// One undo step. It frees them if all are pinned.
    void togglePins(const std::vector<Item>& items);

    /// Null before the first search. While one is under way, and if it was stopped, it has no best plan.
    const SearchReport* search() const { return m_search.get(); }
    void setSearch(SearchReport report);
    void addCandidate(Candidate candidate);
    /// One undo step, unless it is in use. Throws, and changes nothing, if it would move what is pinned.
    void adopt(const Candidate& candidate);
    /// The search's plan that runs like the document's, if there is one.
    const Candidate* candidateInUse() const;
    /// Whether the user has chosen among this search's plans.
    bool hasAdopted() const { return m_hasAdopted; }

    /// Null before the first run, and while a preview takes its place.
    const RunReport* report() const { return m_preview ? nullptr : m_report.get(); }
    /// What the plots show: the report, or the preview of a run whose findings are still to come.
    const RunReport* figures() const { return m_preview ? m_preview.get() : m_report.get(); }
    const Plan& reportedPlan() const { return m_reportedPlan; }
    /// Whether the plan or the settings have changed since the run.
    bool isReportStale() const { return !staleness().isEmpty(); }
    /// A sentence that says which, or nothing.
    QString staleness() const;
    void setReport(RunReport report, const Plan& plan);
    void setPreview(RunReport preview, const Plan& plan);
    /// Brings back the last report, since the run will not end in one.
    void dropPreview();
    /// What is known about the current plan.
    Verification verification() const { return m_verifiedPlan.runsLike(m_plan) ? m_verification : Verification(); }
    void setVerification(const Verification& verification, const Plan& plan);

    /// Null until the plan's time and memory have been measured.
    const GainReport* gains() const { return m_gains.get(); }
    bool areGainsStale() const { return m_gains && !m_measuredPlan.trainsLike(m_plan); }
    void setGains(GainReport report, const Plan& plan);

    Trials& trials() { return m_trials; }

    std::optional<Item> selection() const { return m_selection; }
    std::optional<std::size_t> selectedModule() const;
    void select(Item item);

signals:
    void aboutToOpen();
    void opened();
    /// Also for the settings of a run.
    void planChanged();
    void saved();
    void reportChanged();
    void gainsChanged();
    void searchChanged();
    void selectionChanged();
    /// Any view may ask for these, about the selection.
    void operationsWanted();
    void everyBlockWanted();

private:
    /// Drops what was measured on the model before.
    void replaceModel(Model model, std::shared_ptr<const ModuleTree> tree);
    void pushPlan(Plan plan, Resolution resolution, const QString& description);
    void applyPlan(const Plan& plan, Resolution resolution);
    void summarise();
    std::string matchOf(Item item) const;

    Model m_model;
    std::shared_ptr<const ModuleTree> m_tree;
    QString m_title;
    QString m_projectFile;
    int m_generation = 0;
    RunOptions m_options{.ownErrors = true, .details = true};
    PlanShelf m_shelf;
    Plan m_plan;
    Resolution m_resolution;
    std::vector<Totals> m_totals;
    std::vector<LaneSet> m_present; ///< by module, with all beneath it
    std::vector<LaneSet> m_stored;
    std::uint64_t m_storedBytes = 0;
    Pinned m_pinned;
    QUndoStack m_undoStack;
    std::unique_ptr<RunReport> m_report;
    Plan m_reportedPlan;
    std::unique_ptr<RunReport> m_preview;
    Plan m_previewedPlan;
    Verification m_verification;
    Plan m_verifiedPlan;
    std::unique_ptr<GainReport> m_gains;
    Plan m_measuredPlan;
    std::unique_ptr<SearchReport> m_search;
    bool m_hasAdopted = false;
    Trials m_trials;
    std::optional<Item> m_selection;
};

} // namespace halfwise
