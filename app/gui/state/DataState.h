#pragma once

#include "app/sources/CaptureRequest.h"
#include "core/report/quality/SamplePreview.h"

#include <QObject>

namespace halfwise {

/// The data that the user has last chosen for the open model, as it was read. If the view has a problem, the model
/// still runs on its earlier data.
class DataState : public QObject
{
    Q_OBJECT

public:
    struct Reading {
        CaptureRequest wanted;
        DataView view;
    };

    /// Returns null until the data has been read.
    const Reading* reading() const { return m_reading ? &*m_reading : nullptr; }
    void setReading(Reading reading)
    {
        m_reading = std::move(reading);
        emit changed();
    }
    void reset() { m_reading.reset(); }

signals:
    void changed();

private:
    std::optional<Reading> m_reading;
};

} // namespace halfwise
