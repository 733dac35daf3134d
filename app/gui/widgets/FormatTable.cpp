#include "app/gui/widgets/FormatTable.h"

#include "app/gui/widgets/Style.h"
#include "app/gui/widgets/TableModel.h"

#include <QHeaderView>
#include <QPainter>

namespace halfwise {

class FormatTable::Rows : public TableModel
{
public:
    enum Column { Format, Size, Harm, Error, Clipped, Flushed, InputError, InputClipped, InputFlushed, ColumnCount };

    explicit Rows(QObject* parent) : TableModel(headingsFor({}), parent) {}

    const Content& content() const { return m_content; }
    void setContent(Content content)
    {
        updateRows(false, [&] {
            setFurtherHeadings(0, headingsFor(content.measure));
            m_content = std::move(content);
        });
    }

private:
    static std::vector<Heading> headingsFor(const QString& measure)
    {
        return {{tr("Format"), tr("The plan's choice is bold.")},
                {tr("Size"), tr("The bytes of the codes and the scales"), true},
                {measure.size() > 2 ? tr("Harm") : measure,
                 tr("The estimate of what this layer adds to the model's %1").arg(measure), true},
                {tr("Error"), tr("The weight's relative L2 error after rounding to nearest"), true},
                {tr("Clipped"), tr("The weight's values beyond the least or the greatest code of their group"), true},
                {tr("Flushed"), tr("The weight's values that become zero"), true},
                {tr("Input\nerror"), tr("The relative L2 error of the layer's inputs, for a format with +a"), true},
                {tr("Input\nclipped"), tr("The inputs beyond the least or the greatest code"), true},
                {tr("Input\nflushed"), tr("The inputs that become zero"), true}};
    }

    static std::string textOf(const FormatEffect& effect, int column)
    {
        if (column == Size || column == Harm)
            return column == Size ? formatBytes(effect.bytes) : formatNumber(effect.harm, 2);
        const std::optional<RoundingShares> shares = column < InputError ? effect.weights : effect.inputs;
        if (!shares)
            return {};
        if (column == Error || column == InputError)
            return errorText(shares->error);
        const double share = column == Clipped || column == InputClipped ? shares->clipped : shares->flushed;
        constexpr double kLeastShown = 1e-4; // more digits would widen the column
        return share > 0 && share < kLeastShown ? "<0.01%" : formatPercent(share);
    }

    std::size_t size() const override { return m_content.effects.size(); }

    QVariant cellData(const QModelIndex& index, int role) const override
    {
        const auto& [precision, effect] = m_content.effects.at(static_cast<std::size_t>(index.row()));
        if (role == Qt::DisplayRole)
            return qt(index.column() == Format ? precision.name() : textOf(effect, index.column()));
        if (role == Qt::DecorationRole && index.column() == Format)
            return laneColor(precision);
        if (role == Qt::ToolTipRole)
            return plainToolTip({precision.format().value_or(LowBitFormat()).description()});
        if (role != Qt::FontRole || index.column() != Format || precision != m_content.planned)
            return {};
        QFont bold;
        bold.setBold(true);
        return bold;
    }

    Content m_content;
};

FormatTable::FormatTable(QWidget* parent) : QTableView(parent), m_rows(new Rows(this))
{
    setAccessibleName(tr("What each format does"));
    setModel(m_rows);
    styleAsList(*this);
    setSelectionMode(SingleSelection);
    setIconSize(QSize(1, 1) * (fontMetrics().height() * 0.55));
    verticalHeader()->setDefaultSectionSize(fontMetrics().height() + 2);
    horizontalHeader()->setSectionsClickable(false);
    horizontalHeader()->setSectionResizeMode(QHeaderView::ResizeToContents);
}

void FormatTable::display(Content content)
{
    const std::optional<Precision> selected = selectedFormat();
    const bool hasInputs =
        std::ranges::any_of(content.effects, [](const auto& entry) { return entry.second.inputs.has_value(); });
    m_rows->setContent(std::move(content));
    setColumnHidden(Rows::Harm, m_rows->content().measure.isEmpty());
    for (int column = Rows::InputError; column < Rows::ColumnCount; ++column)
        setColumnHidden(column, !hasInputs);
    selectFormat(selected);
}

void FormatTable::paintEvent(QPaintEvent* event)
{
    QTableView::paintEvent(event);
    if (!m_rows->content().effects.empty())
        return;
    QPainter painter(viewport());
    painter.setPen(mutedText(palette()));
    painter.drawText(viewport()->rect(), Qt::AlignCenter | Qt::TextWordWrap, m_rows->content().hint);
}

std::optional<Precision> FormatTable::selectedFormat() const
{
    const QModelIndexList rows = selectedIndexes();
    if (rows.isEmpty())
        return std::nullopt;
    return m_rows->content().effects.at(static_cast<std::size_t>(rows[0].row())).first;
}

void FormatTable::selectFormat(std::optional<Precision> format)
{
    const auto& effects = m_rows->content().effects;
    const auto row = std::ranges::find_if(effects, [&](const auto& entry) { return entry.first == format; });
    selectionModel()->setCurrentIndex(m_rows->index(static_cast<int>(row - effects.begin()), Rows::Format),
                                      QItemSelectionModel::ClearAndSelect | QItemSelectionModel::Rows);
}

} // namespace halfwise
