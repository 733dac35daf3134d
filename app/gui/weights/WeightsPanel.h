#pragma once

#include "app/gui/controllers/scanning/FormatScan.h"
#include "app/gui/controllers/scanning/WeightScan.h"
#include "app/gui/state/WindowState.h"
#include "app/gui/weights/CastTable.h"
#include "app/gui/widgets/Banner.h"
#include "app/gui/widgets/FormatTable.h"
#include "app/gui/widgets/plots/ExponentPlot.h"

#include <QTabWidget>

namespace halfwise {

/// The Weights page, which shows the stored values and what the plan and each dtype would do to them. It works on a
/// bare checkpoint, and starts the scan when it is first shown.
class WeightsPanel : public QWidget
{
    Q_OBJECT

public:
    WeightsPanel(WindowState& state, WeightScan& scan, QWidget* parent = nullptr);

    const WeightScan& scan() const { return *m_scan; }

protected:
    void showEvent(QShowEvent* event) override;

private:
    void refresh();
    void showCoarseness();
    void showVerdict();
    void showSelection();
    void showFormats();

    WindowState& m_state;
    WeightScan* m_scan;
    Banner* m_coarseness = new Banner(Banner::Closing::Never);
    Banner* m_verdict = new Banner(Banner::Closing::Never);
    QPushButton* m_stop = new QPushButton;
    ExponentPlot* m_plot = new ExponentPlot(m_state.model);
    CastTable* m_casts = new CastTable;
    FormatScan m_formatScan{m_state.model, m_state.plan};
    FormatTable* m_formats = new FormatTable;
    QTabWidget* m_views = new QTabWidget; ///< Shows the selection's magnitudes or, for a matrix, its formats.
};

} // namespace halfwise
