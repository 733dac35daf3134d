#pragma once

#include "app/gui/tree/TreeFigures.h"

#include <QCoreApplication>

namespace halfwise {

/// What the tree's cells say, and how they sort.
class TreeCells
{
    Q_DECLARE_TR_FUNCTIONS(TreeCells)

public:
    enum Column { Name, Planned, Stored, Shape, Size, Peak, Headroom, Error, ColumnCount };

    TreeCells(const Document& document, const WeightScan& scan) : m_document(document), m_figures(document, scan) {}

    static QString heading(int column);
    static QString explanation(int column);

    /// A mixed module of a checkpoint with no graph has none.
    std::optional<DType> chipOf(Item item, int column) const;
    /// For the columns from Size on.
    std::optional<double> number(Item item, int column) const;
    std::string text(Item item, int column) const;
    QString toolTip(Item item, int column) const;
    bool isTied(Item item) const;
    /// Rows with no value come last either way.
    void sort(std::vector<Item>& items, int column, Qt::SortOrder order) const;
    void forgetFigures() { m_figures.forget(); }

private:
    std::vector<std::string> describeTensor(std::size_t index) const;
    std::vector<std::string> describeModule(std::size_t index) const;

    const Document& m_document;
    TreeFigures m_figures;
};

} // namespace halfwise
