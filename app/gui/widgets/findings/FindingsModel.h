#pragma once

#include "app/gui/state/ModelState.h"
#include "core/training/TrainingFix.h"

#include <QAbstractListModel>

namespace halfwise {

/// A Qt list model with a paragraph for each cause. Its follow-on findings come behind a row that folds them away, and
/// so do the notes, at the end.
class FindingsModel : public QAbstractListModel
{
    Q_OBJECT

public:
    struct Row {
        enum class Kind { Finding, Note, Fold };

        Kind kind = Kind::Finding;
        Finding finding;         ///< A note and a fold have only a message.
        std::optional<int> fold; ///< The row that folds this one away.
        bool isOpen = false;     ///< True for a fold whose rows are shown.
        std::string fixLine;
        std::optional<TrainingFix> trainingFix;
        bool isFixable = false; ///< True if the window can apply the fix, which it cannot for a record.
    };

    explicit FindingsModel(const ModelState& modelState, QObject* parent = nullptr);

    /// Lists the findings and then the notes. `plan` is the plan that the findings' fixes would edit. A finding leaves
    /// out its fix if that is `offered`, which the window shows elsewhere.
    void setRows(const std::vector<Finding>& findings, const std::vector<std::string>& notes, const Plan& plan,
                 const Fix& offered = {});
    void toggleFold(const QModelIndex& index);

    const Row& rowAt(const QModelIndex& index) const { return m_rows.at(static_cast<std::size_t>(index.row())); }
    bool isFolded(const QModelIndex& index) const;
    /// Returns the module of the finding in a row, or nothing for any other row.
    std::optional<std::size_t> moduleAt(const QModelIndex& index) const;

    int rowCount(const QModelIndex& parent) const override
    {
        return parent.isValid() ? 0 : static_cast<int>(m_rows.size());
    }
    QVariant data(const QModelIndex& index, int role) const override;

private:
    Row rowOf(Finding finding, const Plan& plan, const Fix& offered) const;

    const ModelState& m_modelState;
    std::vector<Row> m_rows;
};

} // namespace halfwise
