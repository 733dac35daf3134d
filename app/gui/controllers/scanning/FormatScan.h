#pragma once

#include "app/gui/state/plan/PlanState.h"
#include "app/gui/tasks/JobQueue.h"
#include "core/report/HarmReport.h"

namespace halfwise {

/// Measures on a thread of its own what rounding to the usual formats does to one matrix. It needs no engine.
class FormatScan : public QObject
{
    Q_OBJECT

public:
    using Effects = std::vector<std::pair<Precision, FormatEffect>>;

    FormatScan(const ModelState& modelState, const PlanState& plan);

    /// Starts on the matrix that the item is, or that it owns if it has no children. Returns false if there is none.
    bool measure(Item item);
    /// Returns the formats that fit the matrix, the widest first, or none while it is being read.
    const Effects& effects() const { return m_effects; }
    /// Returns why the matrix could not be read, or "".
    const QString& failure() const { return m_failure; }

signals:
    void changed();

private:
    struct Subject {
        std::size_t tensor;
        DType dtype;
        std::vector<LowBitFormat> formats;

        bool operator==(const Subject&) const = default;
    };

    std::optional<std::size_t> matrixOf(Item item) const;

    const ModelState& m_modelState;
    const PlanState& m_plan;
    std::optional<Subject> m_subject;
    Effects m_effects;
    QString m_failure;
    JobQueue m_jobs{15};
};

} // namespace halfwise
