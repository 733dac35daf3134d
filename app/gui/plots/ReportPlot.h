#pragma once

#include "app/gui/plots/Plot.h"

namespace halfwise {

/// A plot of the document's last run, or of another pass.
class ReportPlot : public Plot
{
public:
    ReportPlot(Document& document, const QString& title, QWidget* parent = nullptr) : Plot(document, title, parent)
    {
        connect(&document, &Document::reportChanged, this, &ReportPlot::rebuild);
    }

    /// Shows this report from now on, in the place of the document's. Call it again whenever that changes.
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
    const RunReport* shown() const { return m_other ? m_other : document().figures(); }
    int addContent() final { return shown() ? populate(*shown()) : 0; }
    std::vector<std::string> describe(int point) const final { return describePoint(*shown(), point); }

    const RunReport* m_other = nullptr;
};

} // namespace halfwise
