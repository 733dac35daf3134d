#pragma once

#include "app/gui/Document.h"

#include <QAbstractTableModel>

namespace halfwise {

/// The named plans and the current one, a row each. Editing a name renames the plan, or gives the current one a name.
class CompareModel : public QAbstractTableModel
{
    Q_OBJECT

public:
    /// A number's share of the largest in its column.
    static constexpr int kShareRole = Qt::UserRole;
    static constexpr int kSortRole = Qt::UserRole + 1;

    explicit CompareModel(Document& document, QObject* parent = nullptr);

    void refresh();
    const std::vector<NamedPlan>& plans() const { return m_plans; }
    const std::vector<PlanFigures>& figures() const { return m_figures; }

    int rowCount(const QModelIndex& parent) const override
    {
        return parent.isValid() ? 0 : static_cast<int>(m_plans.size());
    }
    int columnCount(const QModelIndex& parent) const override
    {
        return parent.isValid() ? 0 : PlanFigures::ColumnCount;
    }
    QVariant data(const QModelIndex& index, int role) const override;
    bool setData(const QModelIndex& index, const QVariant& value, int role) override;
    QVariant headerData(int section, Qt::Orientation orientation, int role) const override;
    Qt::ItemFlags flags(const QModelIndex& index) const override;

private:
    Document& m_document;
    std::vector<NamedPlan> m_plans;
    std::vector<PlanFigures> m_figures;
};

} // namespace halfwise
