#pragma once

#include "core/report/record/Record.h"

#include <QColor>
#include <QObject>
#include <QTimer>

namespace halfwise {

/// One training run of the open model.
struct Trial {
    TrainingReport report;
    std::shared_ptr<Record> record; ///< holds the steps' details; null before the first step
    QColor color;
    bool isShown = true;
    bool isRunning = false;
    bool isSaved = false;

    double seconds() const;
    /// Whether it took too long to be discarded unasked.
    bool isWorthKeeping() const { return !isSaved && seconds() > 30; }
};

/// The training runs of the open model, and which step of which of them is looked at.
class Trials : public QObject
{
    Q_OBJECT

public:
    Trials();

    const std::vector<Trial>& all() const { return m_trials; }
    /// Null if there is none.
    const Trial* current() const { return m_trials.empty() ? nullptr : &m_trials[m_current]; }
    std::size_t currentIndex() const { return m_current; }
    bool isRunning() const { return !m_trials.empty() && m_trials.back().isRunning; }
    /// The step that was chosen or, until one is, that of the breakdown, or else the latest.
    std::size_t step() const;
    /// Of that step. Null if there is none, or if it cannot be read.
    const StepDetail* detail() const { return m_detail ? &*m_detail : nullptr; }

    void clear();
    /// It becomes the current one. One that is running must stay the last.
    void add(Trial trial);
    void extend(const StepSummary& summary, const TrainingOutcome& outcome, std::shared_ptr<Record> record);
    /// A run that made no step is dropped.
    void endRunning();
    void remove(std::size_t index);
    void setShown(std::size_t index, bool shown);
    void markSaved(const Record& record);
    void choose(std::size_t index);
    void chooseStep(std::size_t step);

signals:
    void aboutToRelist();
    /// A run has come or gone.
    void relisted();
    void added();
    /// After that too, and a few times a second while a run grows.
    void changed();
    void failed(const QString& message);

private:
    void refresh();
    QColor colorFor(const TrainingReport& report) const;

    std::vector<Trial> m_trials;
    std::size_t m_current = 0;
    std::optional<std::size_t> m_chosenStep;
    std::optional<StepDetail> m_detail;
    std::pair<const Record*, std::size_t> m_detailOf;
    QTimer m_pause;
};

} // namespace halfwise
