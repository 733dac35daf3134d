#pragma once

#include "app/gui/plots/Plot.h"
#include "core/numeric/ExponentHistogram.h"

namespace halfwise {

/// How many values lie between each power of two and the next, against the limits of the dtypes.
class ExponentPlot : public Plot
{
    Q_OBJECT

public:
    explicit ExponentPlot(Document& document, QWidget* parent = nullptr);

    struct Content {
        ExponentHistogram values;
        std::uint64_t count = 0; ///< with the zeros
        QString whenEmpty;       ///< said if there is nothing to draw
        DType dtype = DType::Fp16;
        ExponentHistogram reference; ///< drawn as an outline
        double referenceScale = 1;
        std::uint64_t nonFinite = 0;
    };

    void display(Content content);
    Sheet sheet() const override;

private:
    int addContent() override;
    std::vector<std::string> describe(int point) const override;
    double placeOf(double magnitude) const;
    void addLimits(int points);
    void addReference();
    void addZone(double from, double to, QColor color, float opacity);
    void addLimit(double magnitude, int points, const QString& verb, const QColor& color, Qt::Alignment side);

    Content m_content;
    int m_firstExponent = 0; ///< of the first point
};

} // namespace halfwise
