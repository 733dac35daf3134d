#pragma once

#include "app/gui/Document.h"

#include <QAbstractTableModel>

namespace halfwise {

/// The rules of the document's plan, in order. Each edit is one undo step.
class RulesModel : public QAbstractTableModel
{
    Q_OBJECT

public:
    enum Column { Match, Type, ColumnCount };

    explicit RulesModel(Document& document, QObject* parent = nullptr);

    /// False, with nothing changed, if `change` throws or its rules do not fit the model.
    bool edit(const QString& description, const std::function<void(std::vector<Rule>&)>& change);

    int rowCount(const QModelIndex& parent) const override
    {
        return parent.isValid() ? 0 : static_cast<int>(m_rules.size());
    }
    int columnCount(const QModelIndex& parent) const override { return parent.isValid() ? 0 : ColumnCount; }
    QVariant data(const QModelIndex& index, int role) const override;
    bool setData(const QModelIndex& index, const QVariant& value, int role) override;
    Qt::ItemFlags flags(const QModelIndex& index) const override;

signals:
    void refused(const QString& message);

private:
    void follow();

    Document& m_document;
    std::vector<Rule> m_rules;
};

} // namespace halfwise
