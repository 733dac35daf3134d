#include "core/report/options/TrainOptions.h"

#include "core/base/JsonFields.h"

namespace halfwise {

HALFWISE_JSON_AS(LossScale, value.text(), LossScale::parse(json.get<std::string>()))

// The list of examples gives only the keys that differ from the defaults.
HALFWISE_JSON(Recipe, ("steps", steps, Defaulted), (kInline, optimizer), ("loss_scale", lossScale, Defaulted),
              ("master_weights", masterWeights, Defaulted))
HALFWISE_JSON(TrainOptions, (kInline, settings), (kInline, recipe))

} // namespace halfwise
