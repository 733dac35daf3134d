#include "core/report/html/Charts.h"

#include "core/report/HarmlessInfinities.h"
#include "core/report/Heat.h"
#include "core/report/ModuleSummary.h"
#include "core/report/html/Markup.h"

#include <fmt/core.h>

namespace halfwise {
namespace {

using ModuleSpan = std::span<const ModuleReport* const>;

/// A frame with linear axes. The horizontal one runs from 0 to `across`.
class Chart
{
public:
    Chart(double across, double bottom, double top) : m_across(across), m_bottom(bottom), m_top(top) {}

    double x(double value) const { return kLeft + value / m_across * kWidth; }
    double y(double value) const { return kHeight * std::clamp((m_top - value) / (m_top - m_bottom), 0.0, 1.0); }
    void add(const std::string& markup) { m_body += markup; }

    std::string box(double left, double right, double bottom, double top) const
    {
        return fmt::format("M{:.1f} {:.1f}H{:.1f}V{:.1f}H{:.1f}z", x(left), y(top), x(right), y(bottom), x(left));
    }

    void addPath(std::string_view style, const std::string& path, double opacity = 1)
    {
        if (!path.empty())
            add(fmt::format(R"(<path class="{}" opacity="{:.2f}" d="{}"/>)", style, opacity, path));
    }

    void addLevel(double value, const std::string& label)
    {
        add(fmt::format(R"(<path class="grid" d="M{} {:.1f}h{}"/><text x="{}" y="{:.1f}" text-anchor="end">{}</text>)",
                        kLeft, y(value), kWidth, kLeft - 6, y(value) + 4, htmlText(label)));
    }

    /// For a vertical axis that counts powers of `base`.
    void addDecades(double base)
    {
        const double decade = std::log(10) / std::log(base);
        const int stride = static_cast<int>((m_top - m_bottom) / decade / 7) + 1;
        for (int power = static_cast<int>(std::ceil(m_bottom / decade / stride)) * stride; power * decade <= m_top;
             power += stride)
            addLevel(power * decade, power == 0 ? "1" : fmt::format("1e{}", power));
    }

    /// `labelAt` names a place on the horizontal axis.
    std::string svg(std::string_view description, const std::function<std::string(double)>& labelAt) const
    {
        std::string labels;
        for (const auto& [share, anchor] : {std::pair{0.0, "start"}, {0.5, "middle"}, {1.0, "end"}})
            labels += fmt::format(R"(<text x="{:.1f}" y="{}" text-anchor="{}">{}</text>)", x(share * m_across),
                                  kHeight + 16, anchor, htmlText(labelAt(share * m_across)));
        return fmt::format(R"(<svg role="img" aria-label="{}" viewBox="0 -8 {} {}">{}{}</svg>)", description,
                           kLeft + kWidth + 4, kHeight + 30, m_body, labels);
    }

private:
    static constexpr int kLeft = 52;
    static constexpr int kWidth = 900;
    static constexpr int kHeight = 240;

    double m_across;
    double m_bottom;
    double m_top;
    std::string m_body;
};

/// The modules in the order of execution, in no more columns than can be told apart.
class Depth
{
public:
    explicit Depth(const RunReport& report)
    {
        for (const std::size_t index : report.executionOrder())
            m_modules.push_back(&report.modules[index]);
    }

    ModuleSpan all() const { return m_modules; }
    std::size_t columns() const { return std::min<std::size_t>(m_modules.size(), 300); }

    ModuleSpan column(std::size_t index) const
    {
        const std::size_t first = index * m_modules.size() / columns();
        return all().subspan(first, (index + 1) * m_modules.size() / columns() - first);
    }

    /// Draws a cross at the top of each column that has a module with inf or NaN.
    void addCrosses(Chart& chart, const std::function<bool(const ModuleReport*)>& hasNonFinite) const
    {
        std::string path;
        for (std::size_t index = 0; index < columns(); ++index) {
            if (std::any_of(column(index).begin(), column(index).end(), hasNonFinite))
                path += fmt::format("M{:.1f} 4l6 6m0-6l-6 6", chart.x(static_cast<double>(index) + 0.5) - 3);
        }
        chart.addPath("cross", path);
    }

    /// Finishes the chart, with a tooltip over each column.
    std::string finish(Chart& chart, std::string_view description,
                       const std::function<std::string(const ModuleReport&)>& describe) const
    {
        for (std::size_t index = 0; index < columns(); ++index) {
            std::string tip;
            for (const ModuleReport* module : column(index))
                tip += fmt::format("{} in {}: {}\n", moduleLabel(module->path), dtypeName(module->dtype),
                                   describe(*module));
            const auto left = static_cast<double>(index);
            chart.add(fmt::format(R"(<path class="hover" d="{}"><title>{}</title></path>)",
                                  chart.box(left, left + 1, -HUGE_VAL, HUGE_VAL), htmlText(trimmed(tip))));
        }
        return chart.svg(description, [&](double place) {
            return moduleLabel(column(std::min(static_cast<std::size_t>(place), columns() - 1))[0]->path);
        });
    }

private:
    std::vector<const ModuleReport*> m_modules;
};

std::string figureOrDash(std::optional<double> value)
{
    return value ? formatNumber(*value) : "–";
}

} // namespace

std::string heatChart(const RunReport& report)
{
    const Depth depth(report);
    if (std::all_of(depth.all().begin(), depth.all().end(),
                    [](auto module) { return module->exponents.counts.empty(); }))
        return {};
    const std::pair<int, int> exponents = shownExponents(depth.all());
    Chart chart(static_cast<double>(depth.columns()), exponents.first, exponents.second);
    chart.addDecades(2);
    std::array<std::string, 8> shades;
    std::string above, below, marks;
    for (std::size_t index = 0; index < depth.columns(); ++index) {
        const auto left = static_cast<double>(index);
        const ModuleSpan modules = depth.column(index);
        const auto narrowest = std::min_element(modules.begin(), modules.end(), [](auto a, auto b) {
            return limitsOf(a->dtypeOfLargest()).largest < limitsOf(b->dtypeOfLargest()).largest;
        });
        const FloatLimits limits = limitsOf((*narrowest)->dtypeOfLargest());
        above += chart.box(left, left + 1, std::log2(limits.largest), HUGE_VAL);
        below += chart.box(left, left + 1, -HUGE_VAL, std::log2(limits.smallestSubnormal));
        if (std::any_of(modules.begin(), modules.end(), [](auto module) { return module->overflow > 0; }))
            marks += fmt::format("M{:.1f} 2l6 11h-12z", chart.x(left + 0.5));
        double exponent = exponents.first;
        for (const double heat : heatOf(modules, exponents)) {
            if (heat > 0)
                shades.at(static_cast<std::size_t>(heat * 0.999 * shades.size())) +=
                    chart.box(left, left + 1, exponent, exponent + 1);
            ++exponent;
        }
    }
    chart.addPath("bad", above, 0.13);
    chart.addPath("faint", below, 0.16);
    for (std::size_t shade = 0; shade < shades.size(); ++shade)
        chart.addPath("heat", shades.at(shade),
                      0.1 + 0.9 * std::pow(static_cast<double>(shade + 1) / shades.size(), 2));
    chart.addPath("bad", marks);
    const std::set<std::string> harmless = modulesWithHarmlessInfinities(report);
    depth.addCrosses(chart, [&](const ModuleReport* module) {
        return module->overflow == 0 && module->infinities + module->nans > 0 && !harmless.contains(module->path);
    });
    return depth.finish(chart, "Magnitudes along depth", [](const ModuleReport& module) {
        return "peak " + (module.peak ? peakText(module.peak, module.headroom) : "–");
    });
}

std::string errorChart(const RunReport& report)
{
    const Depth depth(report);
    const auto worst = [](ModuleSpan modules, std::optional<double> ModuleReport::*error) {
        double found = 0;
        for (const ModuleReport* module : modules) {
            if (const double own = (module->*error).value_or(0); std::isfinite(own))
                found = std::max(found, own);
        }
        return std::log10(found);
    };
    const double top = std::max(worst(depth.all(), &ModuleReport::error), worst(depth.all(), &ModuleReport::ownError));
    if (!std::isfinite(top))
        return {};
    Chart chart(static_cast<double>(depth.columns()), std::min(top - 3, -4.5), top + 0.4);
    chart.addDecades(10);
    std::string bars, dots;
    for (std::size_t index = 0; index < depth.columns(); ++index) {
        const auto left = static_cast<double>(index);
        bars += chart.box(left + 0.1, left + 0.9, -HUGE_VAL, worst(depth.column(index), &ModuleReport::ownError));
        if (const double error = worst(depth.column(index), &ModuleReport::error); std::isfinite(error))
            dots += fmt::format("M{:.1f} {:.1f}h0", chart.x(left + 0.5), chart.y(error));
    }
    chart.addPath("heat", bars, 0.6);
    chart.addPath("dots", dots);
    depth.addCrosses(chart, [](const ModuleReport* module) { return !std::isfinite(module->error.value_or(0)); });
    return depth.finish(chart, "Error along depth", [](const ModuleReport& module) {
        return fmt::format("own {}, in all {}", figureOrDash(module.ownError), figureOrDash(module.error));
    });
}

std::string lossChart(const TrainingReport& report)
{
    double least = HUGE_VAL;
    double most = -HUGE_VAL;
    std::vector<StepSummary> withLoss = report.steps;
    std::erase_if(withLoss, [](const StepSummary& step) { return !step.hasLoss; });
    for (const StepSummary& step : withLoss) {
        for (const double loss : {step.loss, step.referenceLoss.value_or(step.loss)}) {
            least = std::isfinite(loss) ? std::min(least, loss) : least;
            most = std::isfinite(loss) ? std::max(most, loss) : most;
        }
    }
    if (least > most)
        return {};
    const double margin = std::max({(most - least) * 0.08, std::abs(most) * 1e-3, 1e-12});
    Chart chart(std::max(static_cast<double>(report.stepCount()) - 1, 1.0), least - margin, most + margin);
    for (const double level : {least, (least + most) / 2, most})
        chart.addLevel(level, formatNumber(level));
    std::string own, reference, marks;
    for (const StepSummary& step : withLoss) {
        const double x = chart.x(static_cast<double>(step.step));
        for (const auto& [path, loss] : {std::pair{&own, step.loss}, {&reference, step.referenceLoss.value_or(NAN)}}) {
            if (std::isfinite(loss))
                *path += fmt::format("{}{:.1f} {:.1f}", path->empty() ? 'M' : 'L', x, chart.y(loss));
        }
        if (!std::isfinite(step.loss))
            marks += fmt::format("M{:.1f} 0l4 8h-8z", x);
    }
    chart.addPath("line dashed", reference);
    chart.addPath("line", own);
    chart.addPath("bad", marks);
    return chart.svg("Loss by step", [](double step) { return fmt::format("step {:.0f}", step); });
}

} // namespace halfwise
