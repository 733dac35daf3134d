#pragma once

#include "app/client/Runner.h"
#include "app/gui/Document.h"

namespace halfwise {

/// One training run, as it is done on the jobs' thread. Its steps go to a scratch record, and to the document's trials.
class TrainingJob
{
public:
    /// The open model as it is captured for training, which the first job fills in and later ones reuse.
    using CaptureSlot = std::shared_ptr<std::optional<Model>>;

    TrainingJob(Document& document, TrainOptions options, CaptureSlot capture);

    void run(Runner& runner, const Progress& progress) const;

private:
    const Model& modelForTraining(Runner& runner, const Progress& progress) const;

    Trials& m_trials;
    Model m_model;
    Record::Heading m_heading;
    TrainOptions m_options;
    CaptureSlot m_capture;
};

} // namespace halfwise
