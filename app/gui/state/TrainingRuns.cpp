#include "app/gui/state/TrainingRuns.h"

#include "app/gui/state/QtText.h"

#include <fmt/core.h>

#include <numeric>

namespace halfwise {

std::string TrainingRun::label() const
{
    return isEarlier() ? fmt::format("{} (before reload {})", report.label(), endedByReload) : report.label();
}

double TrainingRun::seconds() const
{
    return std::accumulate(report.steps.begin(), report.steps.end(), 0.0,
                           [](double sum, const StepSummary& step) { return sum + step.seconds; });
}

TrainingRuns::TrainingRuns(const ModelState& modelState) : m_modelState(modelState)
{
    m_pause.setSingleShot(true);
    m_pause.setInterval(150);
    connect(&m_pause, &QTimer::timeout, this, &TrainingRuns::refresh);
}

std::size_t TrainingRuns::step() const
{
    if (!current() || current()->report.steps.empty())
        return 0;
    const TrainingReport& report = current()->report;
    const std::size_t last = report.stepCount() - 1;
    const auto& cause = report.outcome.breakdown;
    return std::min(last, m_chosenStep.value_or(cause && cause->moment ? cause->moment->step : last));
}

void TrainingRuns::refresh()
{
    m_pause.stop();
    readDetail();
    emit changed();
}

void TrainingRuns::forgetReadings()
{
    ++m_readings;
    m_row.reset();
    m_ranges = {};
    m_detailOf = m_rangesOf = {};
}

void TrainingRuns::readRecord(bool& isReading, const std::function<FileTasks::Completion(const Record&)>& read)
{
    isReading = true;
    m_files.run([this, &isReading, read, record = current()->record, readings = m_readings] {
        FileTasks::Completion take;
        try {
            take = read(*record);
        } catch (const std::exception& error) {
            take = [this, message = qt(error.what())] {
                m_row.reset();
                emit failed(message);
            };
        }
        return [this, &isReading, take, readings] {
            isReading = false;
            if (readings == m_readings)
                take();
            if (!isRunning() || readings != m_readings)
                refresh();
            else if (!m_pause.isActive()) // each refresh of a growing run starts another read
                m_pause.start();
        };
    });
}

void TrainingRuns::readDetail()
{
    const std::pair<const Record*, std::size_t> wanted{current() ? current()->record.get() : nullptr, step()};
    if (!wanted.first || m_isReadingDetail || std::exchange(m_detailOf, wanted) == wanted)
        return;
    readRecord(m_isReadingDetail, [this, step = wanted.second, tree = m_modelState.tree()](const Record& record) {
        const auto row = std::make_shared<DetailRow>(record.detailAt(step));
        if (record.heading().tree != tree)
            row->detail = arrangedFor(*tree, std::move(row->detail));
        return [this, row] { m_row = std::move(*row); };
    });
}

const Record::Ranges& TrainingRuns::ranges()
{
    if (!m_row || m_isReadingRanges)
        return m_ranges;
    const std::pair<const Record*, std::size_t> wanted{current()->record.get(), current()->report.stepCount()};
    if (std::exchange(m_rangesOf, wanted) == wanted)
        return m_ranges;
    readRecord(m_isReadingRanges, [this, tree = m_modelState.tree()](const Record& record) {
        constexpr std::size_t kMostColumns = 1024;
        return [this, read = std::make_shared<Record::Ranges>(record.ranges(kMostColumns, *tree))] {
            m_ranges = std::move(*read);
        };
    });
    return m_ranges;
}

void TrainingRuns::clear()
{
    emit aboutToRelist();
    m_files.release(std::make_shared<std::vector<TrainingRun>>(std::exchange(m_runs, {})));
    m_current = 0;
    m_reloads = 0;
    forgetReadings();
    emit relisted();
    refresh();
}

void TrainingRuns::beginReload(bool isNewCapture)
{
    if (isNewCapture && !std::ranges::all_of(m_runs, &TrainingRun::isEarlier)) {
        ++m_reloads;
        for (TrainingRun& run : m_runs) {
            if (run.isEarlier())
                continue;
            run.endedByReload = m_reloads;
            run.report.outcome.notes.push_back(
                fmt::format("This run was made before reload {}, so it shows the model's earlier code.", m_reloads));
        }
    }
    m_pause.stop();
    forgetReadings();
    emit changed();
}

/// Returns the least used colour. A plan that is one precision and nothing else prefers its lane's colour.
QColor TrainingRuns::colorFor(const TrainingReport& report) const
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
        return std::count_if(m_runs.begin(), m_runs.end(), [&](const TrainingRun& run) { return run.color == color; });
    };
    return *std::min_element(choices.begin(), choices.end(), [&](auto a, auto b) { return uses(a) < uses(b); });
}

void TrainingRuns::add(TrainingRun run)
{
    run.color = colorFor(run.report);
    emit aboutToRelist();
    m_runs.push_back(std::move(run));
    m_current = m_runs.size() - 1;
    m_chosenStep.reset();
    forgetReadings();
    emit relisted();
    refresh();
    emit added();
}

void TrainingRuns::extend(const StepSummary& summary, const TrainingOutcome& outcome, std::shared_ptr<Record> record)
{
    if (!isRunning())
        return;
    TrainingRun& run = m_runs.back();
    run.report.steps.push_back(summary);
    run.report.outcome = outcome;
    run.record = std::move(record);
    if (!m_pause.isActive())
        m_pause.start();
}

bool TrainingRuns::replace(const Record& earlier, std::shared_ptr<Record> record, TrainingReport report)
{
    const auto run = std::ranges::find(m_runs, &earlier, [](const TrainingRun& each) { return each.record.get(); });
    if (run == m_runs.end())
        return false;
    m_files.release(std::exchange(run->record, std::move(record)));
    run->report = std::move(report);
    m_detailOf = m_rangesOf = {};
    refresh();
    return true;
}

void TrainingRuns::endRunning()
{
    if (!isRunning())
        return;
    m_runs.back().isRunning = false;
    m_runs.back().report.steps.empty() ? remove(m_runs.size() - 1) : refresh();
}

void TrainingRuns::remove(std::size_t index)
{
    emit aboutToRelist();
    m_files.release(std::move(m_runs.at(index).record));
    m_runs.erase(m_runs.begin() + static_cast<std::ptrdiff_t>(index));
    m_current -= m_current > 0 && m_current >= index ? 1 : 0;
    forgetReadings();
    emit relisted();
    refresh();
}

void TrainingRuns::setShown(std::size_t index, bool shown)
{
    m_runs.at(index).isShown = shown;
    refresh();
}

void TrainingRuns::markSaved(const Record& record)
{
    for (TrainingRun& run : m_runs)
        run.isSaved = run.isSaved || run.record.get() == &record;
}

void TrainingRuns::choose(std::size_t index)
{
    if (std::exchange(m_current, index) == index)
        return;
    forgetReadings();
    refresh();
}

void TrainingRuns::chooseStep(std::size_t step)
{
    m_chosenStep = step;
    refresh();
}

} // namespace halfwise
