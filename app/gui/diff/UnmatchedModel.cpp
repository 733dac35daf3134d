#include "app/gui/diff/UnmatchedModel.h"

#include "app/gui/widgets/Style.h"

#include <fmt/core.h>

namespace halfwise {

UnmatchedModel::UnmatchedModel(QObject* parent)
    : TableModel({{tr("Not compared"), tr("A tensor's name in the checkpoint that has it")},
                  {tr("Why"), tr("Names match in spite of a prefix such as \"model.\" or \"state_dict.\"")}},
                 parent)
{
}

void UnmatchedModel::display(const CheckpointDiff* diff)
{
    updateRows(false, [&] {
        m_rows.clear();
        if (!diff)
            return;
        for (const TensorDiff& tensor : diff->notCompared)
            m_rows.push_back(
                {tensor.name(),
                 fmt::format("{} The first has {}, {} and the second {}, {}.", tensor.obstacle, tensor.dtypes[0],
                             formatShape(tensor.shapes[0]), tensor.dtypes[1], formatShape(tensor.shapes[1]))});
        for (const std::string& name : diff->onlyInFirst)
            m_rows.push_back({name, "Only in the first"});
        for (const std::string& name : diff->onlyInSecond)
            m_rows.push_back({name, "Only in the second"});
    });
}

QVariant UnmatchedModel::cellData(const QModelIndex& index, int role) const
{
    const std::string& text =
        m_rows.at(static_cast<std::size_t>(index.row())).at(static_cast<std::size_t>(index.column()));
    return role == Qt::DisplayRole ? qt(printable(text)) : role == Qt::ToolTipRole ? plainToolTip({text}) : QVariant();
}

} // namespace halfwise
