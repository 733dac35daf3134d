#pragma once

#include "app/gui/Banner.h"
#include "app/gui/plots/ExponentPlot.h"
#include "app/gui/weights/CastTable.h"
#include "app/gui/weights/WeightScan.h"

namespace halfwise {

/// The stored values, and what the plan and each dtype would do to them. It needs no graph, and scans once it is shown.
class WeightsPanel : public QWidget
{
    Q_OBJECT

public:
    WeightsPanel(Document& document, WeightScan& scan, QWidget* parent = nullptr);

    const WeightScan& scan() const { return *m_scan; }

protected:
    void showEvent(QShowEvent* event) override;

private:
    void refresh();
    void showVerdict();
    void showSelection();

    Document& m_document;
    WeightScan* m_scan;
    Banner* m_verdict = new Banner(Banner::Closing::Never);
    ExponentPlot* m_plot = new ExponentPlot(m_document);
    CastTable* m_casts = new CastTable;
};

} // namespace halfwise
