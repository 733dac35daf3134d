#pragma once

#include "core/report/options/RunOptions.h"

#include <QObject>

#include <utility>

namespace halfwise {

/// The user's choices of how and where models run. They outlast the open model.
class SettingsState : public QObject
{
    Q_OBJECT

public:
    const RunSettings& run() const { return m_run; }
    void setRun(const RunSettings& settings)
    {
        if (std::exchange(m_run, settings) != settings)
            emit runChanged();
    }

    /// Returns the interpreter for the code of models opened from now on, or "" for Halfwise's own.
    const std::string& python() const { return m_python; }
    void setPython(const std::string& python) { m_python = python; }

    /// Returns the command that starts the engine for models opened from now on, or "" for the local engine.
    const std::string& engine() const { return m_engine; }
    void setEngine(const std::string& command)
    {
        m_engine = command;
        emit engineChanged();
    }

signals:
    void runChanged();
    void engineChanged();

private:
    RunSettings m_run;
    std::string m_python;
    std::string m_engine;
};

} // namespace halfwise
