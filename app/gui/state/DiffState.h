#pragma once

#include "core/diff/CheckpointDiff.h"

#include <QObject>

namespace halfwise {

/// The last comparison of the open model's stored weights with another checkpoint.
class DiffState : public QObject
{
    Q_OBJECT

public:
    /// Returns null before the first comparison. The open model is its first checkpoint.
    const CheckpointDiff* result() const { return m_result.get(); }
    void setResult(std::shared_ptr<const CheckpointDiff> result)
    {
        m_result = std::move(result);
        emit changed();
    }
    void reset() { m_result.reset(); }

signals:
    void changed();

private:
    std::shared_ptr<const CheckpointDiff> m_result;
};

} // namespace halfwise
