#pragma once

#include "app/gui/controllers/Controller.h"

namespace halfwise {

/// Starts training runs of the open model.
class TrainingController : public Controller
{
    Q_OBJECT

public:
    explicit TrainingController(const Context& context);

    /// Starts training the open model under the current plan. If cancelled, the training steps made so far are kept.
    /// Throws if the plan has low-bit formats.
    void train(const Recipe& recipe);

private:
    /// The open model as captured for training. The first training run's job fills it in, and later ones reuse it.
    std::shared_ptr<std::optional<Model>> m_capture;
};

} // namespace halfwise
