#pragma once

#include "app/gui/controllers/Controller.h"

namespace halfwise {

/// Starts training runs of the open model.
class TrainingController : public Controller
{
    Q_OBJECT

public:
    explicit TrainingController(const Context& context);

    /// Trains under the current plan, with the plan's loss scale and master weights. A cancelled run keeps its steps.
    void train(const Recipe& recipe);

private:
    /// The open model as captured for training. The first training run's job fills it in, and later ones reuse it.
    std::shared_ptr<std::optional<Model>> m_capture;
};

} // namespace halfwise
