#pragma once

#include "app/gui/Plot.h"

namespace halfwise {

/// A plot of the document's last run.
class ReportPlot : public Plot
{
public:
    ReportPlot(Document& document, const QString& title, QWidget* parent = nullptr) : Plot(document, title, parent)
    {
        connect(&document, &Document::reportChanged, this, &ReportPlot::rebuild);
    }

protected:
    virtual int populate(const RunReport& report) = 0;
    virtual std::vector<std::string> describePoint(const RunReport& report, int point) const = 0;

private:
    int addContent() final { return document().report() ? populate(*document().report()) : 0; }
    std::vector<std::string> describe(int point) const final { return describePoint(*document().report(), point); }
};

} // namespace halfwise
