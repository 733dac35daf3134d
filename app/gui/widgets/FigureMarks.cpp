#include "app/gui/widgets/FigureMarks.h"

#include "app/gui/state/plan/PlanState.h"
#include "app/gui/widgets/Style.h"

#include <QPainter>

namespace halfwise {

std::string familyOf(const std::string& precision)
{
    const std::optional<Precision> known = Precision::named(precision);
    return known && known->format() ? precision.substr(0, precision.find('_')) : precision;
}

Mixture Mixture::of(const ModuleTree& tree, const PlanState& plan, std::size_t module, const Totals& totals)
{
    Mixture mixture{plan.plannedAs({Item::Kind::Module, module})};
    if (!mixture.name.empty())
        return mixture;
    mixture.shares = totals.shares();
    std::erase_if(mixture.shares, [&](const Totals::Share& share) { // such as a buffer of indices
        const std::optional<DType> dtype = dtypeFromName(share.first);
        return dtype && !isPlanDType(*dtype) && !totals.quantisedBytes.contains(share.first);
    });
    for (const DType dtype : kPlanDTypes) {
        if (plan.holds(module, dtype) && totals.bytesIn(dtype) == 0)
            mixture.shares.emplace_back(dtypeName(dtype), 0);
    }
    if (mixture.shares.empty())
        return mixture;
    std::ranges::stable_sort(mixture.shares, std::greater(), &Totals::Share::second);
    std::map<std::string, std::uint64_t> families;
    for (const auto& [name, bytes] : mixture.shares)
        families[familyOf(name)] += bytes;
    mixture.name = mixture.shares[0].second == 0
                       ? plan.resolution().precisionOf(tree, module).name()
                       : std::ranges::max_element(families, {}, &decltype(families)::value_type::second)->first;
    mixture.others = families.size() - 1;
    return mixture;
}

std::optional<QColor> headroomTextColor(double headroom, const QPalette& palette)
{
    if (headroom < 4)
        return severityColor(headroom == 0 ? Severity::Error : Severity::Warning);
    return headroom < 1e9 ? std::nullopt : std::optional(mutedText(palette));
}

void paintShares(QPainter& painter, const QRectF& bar, const std::vector<Totals::Share>& shares)
{
    std::vector<std::pair<QColor, double>> parts; // formats of one colour make one part
    double total = 0;
    for (const auto& [name, bytes] : shares) {
        const QColor color = colorNamed(name);
        const auto known = std::ranges::find(parts, color, &decltype(parts)::value_type::first);
        (known == parts.end() ? parts.emplace_back(color, 0) : *known).second += static_cast<double>(bytes);
        total += static_cast<double>(bytes);
    }
    // A norm's few bytes must still show.
    const auto count = static_cast<double>(parts.size());
    const double leastWidth = std::min(5.0, bar.width() / (3 * count + 1));
    const double spare = bar.width() - leastWidth * count;
    double left = bar.left();
    for (const auto& [color, bytes] : parts) {
        const double width = std::max(leastWidth + spare * (total > 0 ? bytes / total : 1 / count), 0.0);
        painter.fillRect(QRectF(left, bar.top(), width, bar.height()), color);
        left += width;
    }
}

} // namespace halfwise
