#pragma once

#include "app/gui/state/RunState.h"
#include "app/gui/widgets/plots/Plot.h"

namespace halfwise {

/// The base of the plots that show the last run, or another forward pass that `follow` names.
class ReportPlot : public Plot
{
public:
    ReportPlot(const ModelState& modelState, const RunState& run, const QString& title, QWidget* parent = nullptr)
        : Plot(modelState, title, parent), m_run(run)
    {
        connect(&run, &RunState::changed, this, &ReportPlot::rebuild);
    }

    /// Plots `report` instead of the last run's report. Call it again whenever the report changes.
    void follow(const RunReport* report)
    {
        m_other = report;
        rebuild();
    }

    Sheet sheet() const final { return sheetOf(shown() ? *shown() : RunReport()); }

protected:
    virtual Sheet sheetOf(const RunReport& report) const = 0;
    virtual int populate(const RunReport& report) = 0;
    virtual std::vector<std::string> describePoint(const RunReport& report, int point) const = 0;

private:
    const RunReport* shown() const { return m_other ? m_other : m_run.figures(); }
    int addContent() final { return shown() ? populate(*shown()) : 0; }
    std::vector<std::string> describe(int point) const final { return describePoint(*shown(), point); }

    const RunState& m_run;
    const RunReport* m_other = nullptr;
};

} // namespace halfwise
