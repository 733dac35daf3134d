#include "core/analysis/WeightFindings.h"

#include "core/base/Text.h"
#include "core/plan/WeightDamage.h"

namespace halfwise {

std::vector<Finding> weightFindings(const ModuleTree& tree, const Resolution& resolution, const Progress& progress)
{
    std::vector<Finding> findings;
    for (const WeightDamage& damage : findWeightDamage(tree, resolution, progress)) {
        const StoredTensor& tensor = tree.tensors()[damage.tensor];
        Finding& finding = findings.emplace_back();
        finding.kind = FindingKind::WeightDestroyed;
        finding.module = tree.modules()[tree.ownerOf(damage.tensor)].path;
        finding.count = damage.count;
        finding.message = fmt::format("{} is destroyed in {}: {}.", tensor.name,
                                      dtypeName(resolution.tensors[damage.tensor]), damage.effect);
        finding.edits = {{Edit::Reach::Tensor, tensor.data.dtype, tensor.name}};
        finding.fix = fixOf(finding.edits);
    }
    return findings;
}

std::vector<Rule> combinedFix(const std::vector<Finding>& findings)
{
    Edits edits;
    for (const Finding& finding : findings)
        edits.insert(finding.edits.begin(), finding.edits.end());
    return fixOf(edits).rules;
}

std::string listWeightFindings(const std::vector<Finding>& findings)
{
    constexpr std::size_t kListed = 5;
    std::string list;
    for (std::size_t index = 0; index < std::min(findings.size(), kListed); ++index)
        list += "\n  " + printable(findings[index].message);
    return findings.size() > kListed ? fmt::format("{}\n  and {} more", list, findings.size() - kListed) : list;
}

} // namespace halfwise
