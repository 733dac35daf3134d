#pragma once

#include "app/gui/widgets/plots/Plot.h"
#include "core/report/HarmReport.h"

namespace halfwise {

/// Plots the largest magnitude in each input channel of a layer, and names the outliers.
class ChannelPlot : public Plot
{
    Q_OBJECT

public:
    /// `subject` is what the channels belong to, such as "Weight".
    ChannelPlot(const ModelState& modelState, const QString& subject);

    /// Shows the peaks of this many channels, or else that no sample has called the layer. With no channels, it is
    /// blank.
    void display(std::optional<ChannelPeaks> peaks, std::size_t channels);
    Sheet sheet() const override;

private:
    int addContent() override;
    std::vector<std::string> describe(int point) const override;
    /// Returns the first channel of one of the peaks' bins.
    std::size_t firstIn(std::size_t bin) const
    {
        return (bin * m_channels + m_peaks.bins.size() - 1) / m_peaks.bins.size();
    }
    std::size_t binOf(std::size_t channel) const { return channel * m_peaks.bins.size() / m_channels; }
    void nameOutliers();

    QString m_subject;
    ChannelPeaks m_peaks;
    std::size_t m_channels = 0;
};

} // namespace halfwise
