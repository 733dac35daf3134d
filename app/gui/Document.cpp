#include "app/gui/Document.h"

#include "app/gui/Style.h"
#include "core/base/Text.h"
#include "core/plan/Blocks.h"

#include <bit>

namespace halfwise {

namespace {

std::size_t laneIndex(Precision precision)
{
    return static_cast<std::size_t>(laneOf(precision) - kLanes.data());
}

/// By module, those of the tensors that a plan can change, and with `withCode` those of the modules too.
std::vector<LaneSet> lanesOfSubtrees(const ModuleTree& tree, const Resolution& resolution, bool withCode)
{
    std::vector<LaneSet> present(resolution.modules.size());
    for (std::size_t tensor = 0; tensor < resolution.tensors.size(); ++tensor) {
        if (tree.isConvertible(tensor))
            present[tree.ownerOf(tensor)].set(laneIndex(resolution.tensors[tensor]));
    }
    for (std::size_t module = present.size(); module-- > 0;) {
        if (withCode)
            present[module].set(laneIndex(resolution.modules[module]));
        present[tree.modules()[module].parent] |= present[module];
    }
    return present;
}

std::optional<DType> onlyDTypeIn(LaneSet set)
{
    return set.count() == 1 ? std::optional(kLanes.at(std::countr_zero(set.to_ulong())).precision.compute)
                            : std::nullopt;
}

class UndoStep : public QUndoCommand
{
public:
    UndoStep(const QString& description, std::function<void()> redo, std::function<void()> undo)
        : QUndoCommand(description), m_redo(std::move(redo)), m_undo(std::move(undo))
    {
    }

    void undo() override { m_undo(); }
    void redo() override { m_redo(); }

private:
    std::function<void()> m_redo;
    std::function<void()> m_undo;
};

} // namespace

void Document::open(Model model, std::shared_ptr<const ModuleTree> tree, QString title, const Plan& plan)
{
    open(std::move(model), std::move(tree), std::move(title), plan, {});
}

void Document::open(Model model, std::shared_ptr<const ModuleTree> tree, QString title, const Plan& plan,
                    Keeping keeping)
{
    Resolution resolution = resolve(plan, *tree);
    m_trials.clear();
    replaceModel(std::move(model), std::move(tree));
    m_title = std::move(title);
    m_projectFile = keeping.projectFile;
    m_plan = plan;
    m_resolution = std::move(resolution);
    summarise();
    m_undoStack.clear();
    m_shelf.reset(std::move(keeping.plans), keeping.isSaved);
    emit opened();
}

Project Document::project() const
{
    Project project = Project::about(m_model, canRun(), m_title.toStdString());
    project.options = m_options;
    project.plan = m_plan;
    project.plans = m_shelf.plans();
    return project;
}

void Document::markSaved(const QString& projectFile)
{
    m_projectFile = projectFile;
    m_shelf.markSaved();
    m_undoStack.setClean();
    emit saved();
}

void Document::setRunOptions(const RunOptions& options)
{
    if (m_options.runsLike(options))
        return;
    m_options.device = options.device;
    m_options.exact = options.exact;
    m_options.reference = options.reference;
    m_shelf.forgetFigures();
    if (!m_projectFile.isEmpty()) // which holds the settings too
        m_undoStack.resetClean();
    if (m_tree)
        emit planChanged();
}

void Document::relocate(Model model, std::shared_ptr<const ModuleTree> tree)
{
    replaceModel(std::move(model), std::move(tree));
    emit opened();
}

void Document::replaceModel(Model model, std::shared_ptr<const ModuleTree> tree)
{
    emit aboutToOpen();
    m_model = std::move(model);
    m_tree = std::move(tree);
    m_stored = lanesOfSubtrees(*m_tree, resolve({}, *m_tree), false);
    m_storedBytes = m_tree->checkpoint().byteCount();
    ++m_generation;
    m_report.reset();
    m_preview.reset();
    m_gains.reset();
    m_search.reset();
    m_shelf.forgetFigures();
    m_verification = {};
    m_selection.reset();
}

std::string Document::nameOf(Item item) const
{
    return item.kind == Item::Kind::Tensor ? m_tree->tensors()[item.index].name
                                           : moduleLabel(m_tree->modules()[item.index].path);
}

std::string Document::matchOf(Item item) const
{
    if (item.kind == Item::Kind::OwnCode)
        return "own:" + literalMatch(m_tree->modules()[item.index].path);
    return item == Item() ? "*" : literalMatch(nameOf(item));
}

Document::Move Document::prepareMove(const std::vector<Item>& items, Precision precision) const
{
    // A module's own code moves first, and leaves behind those of its tensors that stand in another lane.
    Plan plan = m_plan;
    for (const Item item : items) {
        if (item.kind != Item::Kind::OwnCode)
            continue;
        const Module& module = m_tree->modules()[item.index];
        plan.assign({matchOf(item), precision});
        for (const std::size_t tensor : module.tensors) {
            const DType own = m_resolution.tensors[tensor];
            if (m_tree->tensors()[tensor].isConvertible() && own != m_resolution.dtypeOf(item.index))
                plan.assign({literalMatch(m_tree->tensors()[tensor].name), own});
        }
    }
    std::vector<std::size_t> modules, tensors;
    for (const Item item : items) {
        if (item.kind != Item::Kind::OwnCode && isMovable(item))
            (item.kind == Item::Kind::Module ? modules : tensors).push_back(item.index);
    }
    plan.assign(fewMatches(*m_tree, modules, tensors), precision);
    plan = withoutIdleRules(std::move(plan));
    Resolution resolution = resolve(plan, *m_tree);
    const QString what = items.size() == 1 ? qt(nameOf(items[0])).replace('&', "&&") : tr("%1 items").arg(items.size());
    return {std::move(plan), std::move(resolution), tr("move %1 to %2").arg(what, qt(precision.name()))};
}

Plan Document::withoutIdleRules(Plan edited) const
{
    if (!canRun() && edited.saved.ruleCount == 0)
        std::erase_if(edited.rules, [](const Rule& rule) { return rule.match.starts_with("input:"); });
    return edited;
}

void Document::move(Move prepared)
{
    if (prepared.resolution.modules != m_resolution.modules || prepared.resolution.tensors != m_resolution.tensors)
        pushPlan(std::move(prepared.plan), std::move(prepared.resolution), prepared.description);
}

void Document::replacePlan(const Plan& plan, const QString& description)
{
    pushPlan(plan, resolve(plan, *m_tree), description);
}

void Document::pushPlan(Plan plan, Resolution resolution, const QString& description)
{
    m_undoStack.push(new UndoStep(
        description,
        [this, after = std::move(plan), first = std::optional(std::move(resolution))]() mutable {
            applyPlan(after, first ? *std::exchange(first, std::nullopt) : resolve(after, *m_tree));
        },
        [this, before = m_plan] { applyPlan(before, resolve(before, *m_tree)); }));
}

void Document::replaceNamedPlans(std::vector<NamedPlan> plans, const QString& description)
{
    m_undoStack.push(new UndoStep(
        description, [this, after = std::move(plans)] { m_shelf.setPlans(after); },
        [this, before = m_shelf.plans()] { m_shelf.setPlans(before); }));
}

void Document::togglePins(const std::vector<Item>& items)
{
    std::vector<std::string> matches;
    bool frees = true;
    for (const Item item : items) {
        if (isMovable(item)) {
            matches.push_back(matchOf(item));
            frees = frees && isPinned(item);
        }
    }
    if (matches.empty())
        return;
    Plan plan = m_plan;
    if (frees) {
        Pinned left = m_pinned;
        left.release(matches, *m_tree);
        std::erase_if(plan.pins, [](const std::string& pin) { return !pin.starts_with("input:"); });
        matches = left.matches(*m_tree);
    }
    for (const std::string& match : matches)
        plan.pin(match);
    replacePlan(plan, frees ? tr("unpin") : tr("pin"));
}

void Document::setSearch(SearchReport report)
{
    m_hasAdopted = m_hasAdopted && report.best;
    m_search = std::make_unique<SearchReport>(std::move(report));
    emit searchChanged();
}

void Document::addCandidate(Candidate candidate)
{
    m_search->tried.push_back(std::move(candidate));
    emit searchChanged();
}

void Document::adopt(const Candidate& candidate)
{
    const Plan plan = candidate.planAfter(m_plan).plan();
    const Resolution after = resolve(plan, *m_tree);
    const auto checkPins = [this](Item::Kind kind, const auto& now, const auto& then) {
        for (std::size_t index = 0; index < now.size(); ++index) {
            if (isPinned({kind, index}) && now[index] != then[index])
                throw badInput("That plan would move {}, which is pinned as it is now. Search again, or unpin it.",
                               nameOf({kind, index}));
        }
    };
    checkPins(Item::Kind::Module, m_resolution.modules, after.modules);
    checkPins(Item::Kind::Tensor, m_resolution.tensors, after.tensors);
    m_hasAdopted = true;
    if (plan.runsLike(m_plan))
        emit searchChanged();
    else
        replacePlan(plan, tr("use a plan from the search"));
}

const Candidate* Document::candidateInUse() const
{
    if (!m_search)
        return nullptr;
    const auto found = std::find_if(m_search->tried.begin(), m_search->tried.end(),
                                    [&](const Candidate& candidate) { return m_plan.runsLike({candidate.rules}); });
    return found == m_search->tried.end() ? nullptr : &*found;
}

void Document::applyPlan(const Plan& plan, Resolution resolution)
{
    m_resolution = std::move(resolution);
    m_plan = plan;
    summarise();
    emit planChanged();
}

void Document::summarise()
{
    m_totals = sumPerModule(*m_tree, m_resolution);
    m_pinned = Pinned::by(m_plan.pins, *m_tree);
    // With no graph a module is only its tensors, and has no code whose dtype could differ from theirs.
    m_present = lanesOfSubtrees(*m_tree, m_resolution, canRun());
}

std::optional<DType> Document::uniformDType(std::size_t module) const
{
    return onlyDTypeIn(m_present[module]);
}

bool Document::holds(std::size_t module, Precision precision) const
{
    return m_present[module].test(laneIndex(precision));
}

std::optional<DType> Document::storedDType(std::size_t module) const
{
    return onlyDTypeIn(m_stored[module]);
}

bool Document::isMovable(Item item) const
{
    return item.kind == Item::Kind::Tensor ? m_tree->isConvertible(item.index) : m_present[item.index].any();
}

std::optional<CheckedPlan> Document::checkedPlan() const
{
    if (m_report && !isReportStale())
        return CheckedPlan(m_plan, m_report->repairs);
    return CheckedPlan::asSaved(m_plan);
}

PlanToWrite Document::planToWrite() const
{
    const std::optional<CheckedPlan> checked = checkedPlan();
    return checked ? PlanToWrite(*checked) : m_plan;
}

QString Document::staleness() const
{
    const RunReport* shown = figures();
    if (!shown)
        return {};
    if (!(m_preview ? m_previewedPlan : m_reportedPlan).runsLike(m_plan))
        return isRecord() ? tr("The plan is no longer the one that was recorded.")
                          : tr("The plan has changed since this run.");
    return isRecord() || shown->follows(m_options) ? QString() : tr("The settings have changed since this run.");
}

void Document::setReport(RunReport report, const Plan& plan)
{
    if (isRecord() || report.follows(m_options))
        m_shelf.note(plan, report);
    m_verification = report.verification;
    m_report = std::make_unique<RunReport>(std::move(report));
    m_verifiedPlan = m_reportedPlan = plan;
    m_preview.reset();
    emit reportChanged();
}

void Document::setPreview(RunReport preview, const Plan& plan)
{
    m_preview = std::make_unique<RunReport>(std::move(preview));
    m_previewedPlan = plan;
    emit reportChanged();
}

void Document::dropPreview()
{
    if (std::exchange(m_preview, nullptr))
        emit reportChanged();
}

void Document::setVerification(const Verification& verification, const Plan& plan)
{
    m_verification = verification;
    m_verifiedPlan = plan;
    if (m_report && m_reportedPlan.runsLike(plan)) {
        m_report->verification = verification;
        emit reportChanged();
    }
}

void Document::setGains(GainReport report, const Plan& plan)
{
    m_gains = std::make_unique<GainReport>(std::move(report));
    m_measuredPlan = plan;
    emit gainsChanged();
}

std::optional<std::size_t> Document::selectedModule() const
{
    if (!m_selection)
        return std::nullopt;
    return m_selection->kind == Item::Kind::Tensor ? m_tree->ownerOf(m_selection->index) : m_selection->index;
}

void Document::select(Item item)
{
    m_selection = item;
    emit selectionChanged();
}

} // namespace halfwise
