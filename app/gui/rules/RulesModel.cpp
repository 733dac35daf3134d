#include "app/gui/rules/RulesModel.h"

#include "app/gui/widgets/Style.h"
#include "core/base/Text.h"

#include <fmt/core.h>

namespace halfwise {

RulesModel::RulesModel(const ModelState& modelState, PlanState& plan, QObject* parent)
    : TableModel(std::vector<Heading>(ColumnCount), parent), m_modelState(modelState), m_plan(plan)
{
    connect(&modelState, &ModelState::opened, this, &RulesModel::follow);
    connect(&plan, &PlanState::changed, this, &RulesModel::follow);
}

void RulesModel::follow()
{
    // With as many rows as before, the selection stays, and so does an editor that is handing in its text.
    const bool keepsRows = !m_rules.empty() && m_rules.size() == m_plan.current().rules.size();
    updateRows(keepsRows, [&] { m_rules = m_plan.current().rules; });
}

bool RulesModel::edit(const QString& description, const std::function<void(std::vector<Rule>&)>& change)
{
    try {
        std::vector<Rule> rules = m_rules;
        change(rules);
        Plan plan = m_plan.current();
        plan.setRules(std::move(rules));
        if (!plan.runsLike(m_plan.current()))
            m_plan.replace(plan, description);
        return true;
    } catch (const Error& error) {
        emit refused(qt(error.what()));
        return false;
    }
}

QVariant RulesModel::cellData(const QModelIndex& index, int role) const
{
    const Rule& rule = m_rules.at(static_cast<std::size_t>(index.row()));
    if (role == Qt::DisplayRole || role == Qt::EditRole)
        return qt(index.column() == Match ? rule.match : rule.precision.name());
    if (role == Qt::DecorationRole && index.column() == Type)
        return laneColor(rule.precision);
    if (role != Qt::ToolTipRole)
        return {};
    if (const std::optional<LowBitFormat> format = rule.precision.format())
        return plainToolTip({rule.match, format->description(), "It reaches linear layers alone. A later rule wins."});
    const Reach reach = reachesOf({rule.match}, *m_modelState.tree())[0];
    return plainToolTip({rule.match, fmt::format("It reaches {} and {}. A later rule wins.",
                                                 formatCount(reach.modules.size(), "module", "modules"),
                                                 formatCount(reach.tensors.size(), "tensor", "tensors"))});
}

bool RulesModel::setData(const QModelIndex& index, const QVariant& value, int role)
{
    return index.isValid() && role == Qt::EditRole && edit(tr("edit a rule"), [&](std::vector<Rule>& rules) {
               Rule& rule = rules.at(static_cast<std::size_t>(index.row()));
               if (index.column() == Match)
                   rule.match = value.toString().trimmed().toStdString();
               else
                   rule.precision = Precision::parse(value.toString().toStdString());
           });
}

Qt::ItemFlags RulesModel::flags(const QModelIndex& index) const
{
    return QAbstractTableModel::flags(index) | (index.isValid() ? Qt::ItemIsEditable : Qt::NoItemFlags);
}

} // namespace halfwise
