#include "app/gui/Document.h"

#include "app/gui/Style.h"
#include "core/base/Text.h"

#include <bit>
#include <bitset>

namespace halfwise {

class Document::PlanEdit : public QUndoCommand
{
public:
    PlanEdit(Document& document, Plan after, const QString& description)
        : QUndoCommand(description), m_document(document), m_before(document.plan()), m_after(std::move(after))
    {
    }

    void undo() override { m_document.applyPlan(m_before); }
    void redo() override { m_document.applyPlan(m_after); }

private:
    Document& m_document;
    Plan m_before;
    Plan m_after;
};

void Document::open(Model model, std::shared_ptr<const ModuleTree> tree, QString title, const Plan& plan)
{
    Resolution resolution = resolve(plan, *tree);
    m_trials.clear();
    replaceModel(std::move(model), std::move(tree));
    m_title = std::move(title);
    m_plan = plan;
    m_resolution = std::move(resolution);
    summarise();
    m_undoStack.clear();
    emit opened();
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
    ++m_generation;
    m_report.reset();
    m_preview.reset();
    m_gains.reset();
    m_search.reset();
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

void Document::move(const std::vector<Item>& items, DType dtype)
{
    // A module's own code moves first, and leaves behind those of its tensors that stand in another lane.
    Plan plan = m_plan;
    for (const Item item : items) {
        if (item.kind != Item::Kind::OwnCode)
            continue;
        const Module& module = m_tree->modules()[item.index];
        plan.assign({matchOf(item), dtype});
        for (const std::size_t tensor : module.tensors) {
            const DType own = m_resolution.tensors[tensor];
            if (m_tree->tensors()[tensor].isConvertible() && own != m_resolution.modules[item.index])
                plan.assign({literalMatch(m_tree->tensors()[tensor].name), own});
        }
    }
    for (const Item item : items) {
        if (item.kind == Item::Kind::Module || (item.kind == Item::Kind::Tensor && isMovable(item)))
            plan.assign({matchOf(item), dtype});
    }

    // A saved plan's input: rules were covered by its saved dtypes. Alone they match nothing in a bare checkpoint.
    if (!canRun() && plan.savedRuleCount == 0)
        std::erase_if(plan.rules, [](const Rule& rule) { return rule.match.starts_with("input:"); });

    const Resolution moved = resolve(plan, *m_tree);
    if (moved.modules == m_resolution.modules && moved.tensors == m_resolution.tensors)
        return;
    const QString what = items.size() == 1 ? qt(nameOf(items[0])).replace('&', "&&") : tr("%1 items").arg(items.size());
    m_undoStack.push(new PlanEdit(*this, std::move(plan), tr("move %1 to %2").arg(what, qt(dtypeName(dtype)))));
}

void Document::replacePlan(const Plan& plan, const QString& description)
{
    resolve(plan, *m_tree);
    m_undoStack.push(new PlanEdit(*this, plan, description));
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
    const Plan plan = candidate.planAfter(m_plan);
    const Resolution after = resolve(plan, *m_tree);
    for (const auto& [kind, dtypes] :
         {std::pair{Item::Kind::Module, &Resolution::modules}, {Item::Kind::Tensor, &Resolution::tensors}}) {
        for (std::size_t index = 0; index < (after.*dtypes).size(); ++index) {
            if (isPinned({kind, index}) && (after.*dtypes)[index] != (m_resolution.*dtypes)[index])
                throw badInput("That plan would move {}, which is pinned as it is now. Search again, or unpin it.",
                               nameOf({kind, index}));
        }
    }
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

void Document::applyPlan(const Plan& plan)
{
    m_resolution = resolve(plan, *m_tree);
    m_plan = plan;
    summarise();
    emit planChanged();
}

void Document::summarise()
{
    m_totals = sumPerModule(*m_tree, m_resolution);
    m_pinned = Pinned::by(m_plan.pins, *m_tree);

    // With no graph a module is only its tensors, and has no code whose dtype could differ from theirs.
    std::vector<std::bitset<kPlanDTypes.size()>> present(m_resolution.modules.size());
    for (std::size_t tensor = 0; tensor < m_resolution.tensors.size(); ++tensor) {
        if (m_tree->tensors()[tensor].isConvertible())
            present[m_tree->ownerOf(tensor)].set(static_cast<std::size_t>(m_resolution.tensors[tensor]));
    }
    m_uniform.assign(present.size(), std::nullopt);
    m_isMovable.assign(present.size(), false);
    for (std::size_t module = present.size(); module-- > 0;) {
        if (canRun())
            present[module].set(static_cast<std::size_t>(m_resolution.modules[module]));
        present[m_tree->modules()[module].parent] |= present[module];
        m_isMovable[module] = present[module].any();
        if (present[module].count() == 1)
            m_uniform[module] = static_cast<DType>(std::countr_zero(present[module].to_ulong()));
    }
}

bool Document::isMovable(Item item) const
{
    return item.kind == Item::Kind::Tensor ? m_tree->tensors()[item.index].isConvertible() : m_isMovable[item.index];
}

Plan Document::checkedPlan() const
{
    Plan plan = m_plan;
    if (m_report && !isReportStale())
        plan.repairs = m_report->repairs;
    return plan;
}

void Document::setReport(RunReport report, const Plan& plan)
{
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
