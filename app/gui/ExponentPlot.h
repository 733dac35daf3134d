#pragma once

#include "app/gui/Plot.h"
#include "core/checkpoint/WeightProfile.h"

namespace halfwise {

/// How many values lie between each power of two and the next, against the limits of the dtypes.
class ExponentPlot : public Plot
{
    Q_OBJECT

public:
    explicit ExponentPlot(Document& document, QWidget* parent = nullptr);

    /// `whenEmpty` is said if there is nothing to draw.
    void display(const WeightProfile& profile, const QString& whenEmpty);

private:
    int addContent() override;
    std::vector<std::string> describe(int point) const override;
    double placeOf(double magnitude) const;
    void addZone(double from, double to, QColor color, float opacity);
    void addLimit(double magnitude, const QString& text, const QColor& color, Qt::Alignment side);

    WeightProfile m_profile;
    QString m_whenEmpty;
    int m_firstExponent = 0; ///< of the first point
};

} // namespace halfwise
