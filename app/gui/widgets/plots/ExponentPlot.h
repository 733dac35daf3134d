#pragma once

#include "app/gui/widgets/plots/Plot.h"
#include "core/numeric/ExponentHistogram.h"

namespace halfwise {

/// A histogram of magnitudes with a bar for each power of two, drawn against the limits of a dtype.
class ExponentPlot : public Plot
{
    Q_OBJECT

public:
    explicit ExponentPlot(const ModelState& modelState, QWidget* parent = nullptr);

    struct Content {
        ExponentHistogram values;
        std::uint64_t count = 0; ///< The number of values that the histogram covers, zeros included.
        QString whenEmpty;       ///< The text to show if there is nothing to draw.
        DType dtype = DType::Fp16;
        ExponentHistogram reference; ///< The histogram of the reference pass, which is drawn as an outline.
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
    int m_firstExponent = 0; ///< The exponent of the leftmost bar.
};

} // namespace halfwise
