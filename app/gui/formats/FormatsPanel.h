#pragma once

#include "app/gui/controllers/running/SearchController.h"
#include "app/gui/formats/ChannelPlot.h"
#include "app/gui/widgets/Banner.h"
#include "app/gui/widgets/FormatTable.h"

namespace halfwise {

/// The Formats page, which shows the estimated harm of each format in each linear layer, and why one layer suffers.
class FormatsPanel : public QWidget
{
    Q_OBJECT

public:
    FormatsPanel(WindowState& state, SearchController& controller, QWidget* parent = nullptr);

private:
    QWidget* buildCauses();
    /// Returns the selected layer's place in the report. For a selected subtree, it is that of its worst layer.
    std::optional<std::size_t> shownLayer() const;
    void showStatus();
    void showLayer();
    void showChoice();
    /// Gives the layer that is shown the format that is selected in its table.
    void useFormat();

    WindowState& m_state;
    SearchController& m_controller;
    QPushButton* m_estimate = new QPushButton;
    QLabel* m_status;
    QLabel* m_layer;
    QPushButton* m_use = new QPushButton;
    FormatTable* m_table = new FormatTable;
    ChannelPlot* m_weightPeaks;
    ChannelPlot* m_inputPeaks;
    QWidget* m_causes = nullptr;
};

} // namespace halfwise
