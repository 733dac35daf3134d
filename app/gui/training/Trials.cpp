#include "app/gui/training/Trials.h"

#include "app/gui/Style.h"
#include "core/base/Error.h"

#include <numeric>

namespace halfwise {

double Trial::seconds() const
{
    return std::accumulate(report.steps.begin(), report.steps.end(), 0.0,
                           [](double sum, const StepSummary& step) { return sum + step.seconds; });
}

Trials::Trials()
{
    m_pause.setSingleShot(true);
    m_pause.setInterval(150);
    connect(&m_pause, &QTimer::timeout, this, &Trials::refresh);
}

std::size_t Trials::step() const
{
    if (!current() || current()->report.steps.empty())
        return 0;
    const TrainingReport& report = current()->report;
    const std::size_t last = report.steps.size() - 1;
    const auto& cause = report.outcome.breakdown;
    return std::min(last, m_chosenStep.value_or(cause && cause->moment ? cause->moment->step : last));
}

void Trials::refresh()
{
    m_pause.stop();
    const std::pair<const Record*, std::size_t> wanted{current() ? current()->record.get() : nullptr, step()};
    if (std::exchange(m_detailOf, wanted) != wanted || !wanted.first) {
        m_detail.reset();
        try {
            if (wanted.first)
                m_detail = wanted.first->detailAt(wanted.second);
        } catch (const Error& error) {
            emit failed(qt(error.what()));
        }
    }
    emit changed();
}

void Trials::clear()
{
    emit aboutToRelist();
    m_trials.clear();
    m_current = 0;
    emit relisted();
    refresh();
}

/// A plan that is one dtype and nothing else has that dtype's colour.
QColor Trials::colorFor(const TrainingReport& report) const
{
    // Of middle lightness, to stand out on either theme.
    constexpr std::array<QRgb, 8> kOthers{0x8A6FDF, 0xA9745A, 0x1A9AAD, 0xD23FB4,
                                          0x87961F, 0x5577DD, 0xDD6418, 0x7F8790};
    std::vector<QColor> choices(kOthers.begin(), kOthers.end());
    for (const LaneStyle& lane : kLanes) {
        if (report.label() == lane.precision.name())
            choices.insert(choices.begin(), lane.color);
    }
    const auto uses = [this](const QColor& color) {
        return std::count_if(m_trials.begin(), m_trials.end(),
                             [&](const Trial& trial) { return trial.color == color; });
    };
    return *std::min_element(choices.begin(), choices.end(), [&](auto a, auto b) { return uses(a) < uses(b); });
}

void Trials::add(Trial trial)
{
    trial.color = colorFor(trial.report);
    emit aboutToRelist();
    m_trials.push_back(std::move(trial));
    m_current = m_trials.size() - 1;
    m_chosenStep.reset();
    emit relisted();
    refresh();
    emit added();
}

void Trials::extend(const StepSummary& summary, const TrainingOutcome& outcome, std::shared_ptr<Record> record)
{
    if (!isRunning())
        return;
    Trial& trial = m_trials.back();
    trial.report.steps.push_back(summary);
    trial.report.outcome = outcome;
    trial.record = std::move(record);
    if (!m_pause.isActive())
        m_pause.start();
}

void Trials::endRunning()
{
    if (!isRunning())
        return;
    m_trials.back().isRunning = false;
    m_trials.back().report.steps.empty() ? remove(m_trials.size() - 1) : refresh();
}

void Trials::remove(std::size_t index)
{
    emit aboutToRelist();
    m_trials.erase(m_trials.begin() + static_cast<std::ptrdiff_t>(index));
    m_current -= m_current > 0 && m_current >= index ? 1 : 0;
    m_detailOf = {};
    emit relisted();
    refresh();
}

void Trials::setShown(std::size_t index, bool shown)
{
    m_trials.at(index).isShown = shown;
    refresh();
}

void Trials::markSaved(const Record& record)
{
    for (Trial& trial : m_trials)
        trial.isSaved = trial.isSaved || trial.record.get() == &record;
}

void Trials::choose(std::size_t index)
{
    if (std::exchange(m_current, index) != index)
        refresh();
}

void Trials::chooseStep(std::size_t step)
{
    m_chosenStep = step;
    refresh();
}

} // namespace halfwise
