#include "app/gui/tree/TreeCells.h"

#include "app/gui/widgets/Style.h"
#include "core/base/Text.h"
#include "core/report/ModuleSummary.h"
#include "core/report/findings/Verdict.h"

#include <fmt/format.h>

namespace halfwise {
namespace {

template <class Key, class Less>
void sortItemsBy(std::vector<Item>& items, const auto& keyOf, const Less& less)
{
    std::vector<std::pair<Key, Item>> keyed;
    keyed.reserve(items.size());
    for (const Item item : items)
        keyed.emplace_back(keyOf(item), item);
    std::stable_sort(keyed.begin(), keyed.end(), [&](const auto& a, const auto& b) { return less(a.first, b.first); });
    std::transform(keyed.begin(), keyed.end(), items.begin(), [](const auto& entry) { return entry.second; });
}

std::string dtypeListing(const std::vector<DType>& dtypes)
{
    std::vector<std::string_view> names(dtypes.size());
    std::ranges::transform(dtypes, names.begin(), [](DType dtype) { return dtypeName(dtype); });
    return fmt::format("{}", fmt::join(names, " and "));
}

std::string describeFormat(Precision precision)
{
    const std::optional<LowBitFormat> format = precision.format();
    return format ? fmt::format("{} is {}", format->name(), format->description()) : "";
}

} // namespace

QString TreeCells::heading(int column)
{
    return QStringList{tr("Name"), tr("Dtype"), tr("Stored"),   tr("Class or shape"),
                       tr("Size"), tr("Peak"),  tr("Headroom"), tr("Error")}[column];
}

QString TreeCells::explanation(int column)
{
    return QStringList{
        tr("Modules, and their tensors in italics. A third click brings back the model's own order."),
        tr("The dtype or low-bit format under the plan. A mixed module is named for most of its bytes, counts its "
           "other precisions, and is split by their shares. Under autocast, an arrow leads to the dtypes that it "
           "computes in."),
        tr("The dtype or quantised format in the file"),
        tr("A module's class, or a tensor's shape"),
        tr("Bytes under the plan, summed per module. Tied tensors count once."),
        tr("The largest finite magnitude in a module or beneath it: of its activations, or before a run of its "
           "weights"),
        tr("How many times larger those values could be in their dtypes"),
        tr("The relative distance of a module's results from the reference's. For weights, that of rounding the worst "
           "tensor.")}[column];
}

Mixture TreeCells::mixtureOf(Item item) const
{
    return item.kind == Item::Kind::Tensor
               ? Mixture{m_state.plan.plannedAs(item)}
               : Mixture::of(*m_state.model.tree(), m_state.plan, item.index, m_state.plan.totals(item.index));
}

std::optional<TreeCells::AutocastEffect> TreeCells::autocastOf(Item item) const
{
    const std::optional<DType> autocast = m_state.plan.current().autocast;
    if (!autocast || item.kind == Item::Kind::Tensor)
        return std::nullopt;
    if (m_state.plan.uniformAutocast(item.index) == false)
        return AutocastEffect();
    if (m_state.run.figures() && !m_state.run.isStale()) {
        const TreeFigures::Figures measured = m_figures.of(item);
        if (!measured.hasResults)
            return std::nullopt;
        if (!measured.resultDTypes.empty())
            return AutocastEffect{{measured.resultDTypes.begin(), measured.resultDTypes.end()}, true};
    }
    const bool isLeftAlone = m_state.plan.uniformDType(item.index) == DType::Fp64; // autocast never casts fp64
    return AutocastEffect{{isLeftAlone ? DType::Fp64 : *autocast}};
}

std::optional<double> TreeCells::number(Item item, int column) const
{
    if (column == Size)
        return m_state.plan.bytesOf(item);
    const TreeFigures::Figures figures = m_figures.of(item);
    return column == Peak ? figures.peak : column == Headroom ? figures.headroom : figures.error;
}

std::string TreeCells::text(Item item, int column) const
{
    const bool isTensor = item.kind == Item::Kind::Tensor;
    if (column == Name)
        return std::string(lastPart(m_state.model.nameOf(item)));
    if (column == Shape)
        return isTensor ? formatShape(m_state.model.tree()->tensors()[item.index].data.shape)
                        : m_state.model.tree()->kindOf(item.index);
    if (column == Planned || column == Stored) {
        const Mixture mixture = column == Stored ? Mixture{m_state.plan.storedAs(item)} : mixtureOf(item);
        if (mixture.name.empty()) {
            const Totals& totals = m_state.plan.totals(item.index);
            if (column == Stored && totals.values == 0)
                return {};
            return m_state.plan.isMovable(item) || !totals.quantisedBytes.empty() ? "mixed" : "fixed";
        }
        const std::optional<AutocastEffect> effect = column == Planned ? autocastOf(item) : std::nullopt;
        return fmt::format("{}{}{}", mixture.name, mixture.shares.empty() ? "" : ", mixed",
                           !effect                  ? ""
                           : effect->dtypes.empty() ? ", no autocast"
                                                    : " → " + dtypeListing(effect->dtypes));
    }
    const std::optional<double> value = number(item, column);
    if (!value || (column == Size && !isTensor && *value == 0))
        return {};
    if (column == Size)
        return formatBytes(static_cast<std::uint64_t>(*value));
    if (column == Headroom)
        return headroomText(*value);
    if (column == Peak && !isTensor && m_state.run.figures()) // a weight's peak is that of the stored values
        return peakText(value, number(item, Headroom));
    return column == Error ? errorText(*value) : formatNumber(*value);
}

bool TreeCells::isBlank(int column) const
{
    if (column < Peak)
        return column == Stored && m_state.plan.current().rules.empty();
    const std::optional<double> worst = number({}, column);
    if (column == Error && m_state.run.figures()) // exact outputs may hide inexact modules
        return std::ranges::none_of(m_state.run.figures()->modules,
                                    [](const ModuleReport& module) { return module.error.value_or(0) != 0; });
    return !worst || (column == Error && *worst == 0) ||
           (column == Headroom && headroomText(*worst) == headroomText(HUGE_VAL));
}

bool TreeCells::isTied(Item item) const
{
    const ModuleTree& tree = *m_state.model.tree();
    const auto hasOtherNames = [&](std::size_t tensor) { return tree.isTied(tensor); };
    if (item.kind == Item::Kind::Tensor)
        return hasOtherNames(item.index);
    const Module& module = tree.modules()[item.index];
    return module.identity != item.index ||
           (module.children.empty() && std::any_of(module.tensors.begin(), module.tensors.end(), hasOtherNames));
}

void TreeCells::sort(std::vector<Item>& items, int column, Qt::SortOrder order) const
{
    if (column < 0)
        return;
    const bool ascends = order == Qt::AscendingOrder;
    if (column >= Size) {
        sortItemsBy<std::pair<bool, double>>(
            items,
            [&](Item item) {
                const std::optional<double> value = number(item, column);
                const double key = !value ? 0 : std::isnan(*value) ? HUGE_VAL : *value;
                return std::pair(!value, ascends ? key : -key);
            },
            std::less());
        return;
    }
    sortItemsBy<std::string>(
        items, [&](Item item) { return column == Name ? lowerCase(m_state.model.nameOf(item)) : text(item, column); },
        [&](const std::string& a, const std::string& b) {
            return a.empty() != b.empty() ? b.empty() : ascends ? naturalLess(a, b) : naturalLess(b, a);
        });
}

std::vector<std::string> TreeCells::describeTensor(std::size_t index) const
{
    const ModuleTree& tree = *m_state.model.tree();
    const StoredTensor& tensor = tree.tensors()[index];
    constexpr std::array roles{"Tensor", "Parameter", "Buffer"};
    return {fmt::format("{} of {} ({}), stored as {}", roles.at(static_cast<std::size_t>(tensor.role)),
                        formatCount(tensor.data.count(), "value", "values"), formatShape(tensor.data.shape),
                        tensor.storedAs()),
            describeFormat(m_state.plan.resolution().precisionOfTensor(tree, index)),
            tensor.encoding ? "The file holds it quantised, so a plan never changes it. Its figures are those of the "
                              "dequantised values."
            : !isPlanDType(tensor.data.dtype) ? "A plan never changes this dtype."
            : tensor.isFixed ? "It belongs to a quantised weight or a tensor subclass, so a plan never changes it."
                             : ""};
}

std::string TreeCells::describeAutocast(std::size_t module) const
{
    const std::optional<AutocastEffect> effect = autocastOf({Item::Kind::Module, module});
    if (!effect)
        return {};
    if (effect->dtypes.empty())
        return "It runs with autocast off, on arguments cast to its dtype.";
    const std::string_view exception = m_state.plan.uniformAutocast(module) ? ""
                                       : m_state.plan.resolution().withoutAutocast[module]
                                           ? " Its own code runs with autocast off."
                                           : " Some modules beneath it run with autocast off.";
    if (effect->isMeasured)
        return fmt::format("In the run under autocast, it computed in {}.{}", dtypeListing(effect->dtypes), exception);
    return fmt::format("Under autocast its products run in {}. No run of this plan has measured its values.{}",
                       dtypeListing(effect->dtypes), exception);
}

std::vector<std::string> TreeCells::describeModule(std::size_t index) const
{
    const ModuleTree& tree = *m_state.model.tree();
    const Module& module = tree.modules()[index];
    std::vector<std::string> lines{tree.kindOf(index)};
    const Resolution& resolution = m_state.plan.resolution();
    if (m_state.model.canRun())
        lines.push_back(fmt::format("{} {}.",
                                    resolution.autocastOf(index) ? "Its own dtype is" : "Its own code runs in",
                                    dtypeName(resolution.dtypeOf(index))));
    lines.push_back(describeFormat(resolution.precisionOf(tree, index)));
    lines.push_back(describeAutocast(index));
    if (module.identity != index)
        lines.push_back("The same module as " + moduleLabel(tree.modules()[module.identity].path));
    if (const Candidate* found = m_state.search.candidateInUse();
        found && !m_state.plan.isPinned({Item::Kind::Module, index})) {
        for (const WideModule& wide : found->wide)
            lines.push_back(wide.path == module.path ? "Why: " + wide.reason + '.' : "");
    }
    const Totals& totals = m_state.plan.totals(index);
    lines.push_back(formatCount(totals.values, "value", "values"));
    std::vector<Totals::Share> shares = totals.shares();
    std::ranges::stable_sort(shares, std::greater(), &Totals::Share::second);
    for (const auto& [name, bytes] : shares)
        lines.push_back(fmt::format("{} in {}", formatBytes(bytes), name));
    return lines;
}

QString TreeCells::toolTip(Item item, int column) const
{
    const ModuleTree& tree = *m_state.model.tree();
    const bool isTensor = item.kind == Item::Kind::Tensor;
    std::vector<std::string> lines{m_state.model.nameOf(item)};
    if (column >= Peak) {
        const std::optional<double> peak = number(item, Peak);
        const bool isOfRun = !isTensor && m_state.run.figures();
        if (peak)
            lines.push_back(fmt::format("The peak of its {} is {}, which is {} of fp16's limit.",
                                        isOfRun ? "activations" : "weights", formatNumber(*peak),
                                        formatNumber(*peak / limitsOf(DType::Fp16).largest, 2) + "×"));
        lines.push_back(isOfRun ? m_state.run.staleness().toStdString() : "");
        return plainToolTip(lines);
    }
    lines.emplace_back(m_state.plan.isPinned(item) ? "Pinned: a search leaves it as it is." : "");
    for (std::string& line : isTensor ? describeTensor(item.index) : describeModule(item.index))
        lines.push_back(std::move(line));
    constexpr std::size_t kMostLines = 20;
    for (const std::size_t tensor : isTensor ? std::vector{item.index} : tree.modules()[item.index].tensors) {
        for (const std::size_t name : tree.namesOf(tensor)) {
            if (name != tensor && lines.size() < kMostLines)
                lines.push_back("Tied to " + tree.tensors()[name].name);
        }
    }
    return plainToolTip(lines);
}

} // namespace halfwise
