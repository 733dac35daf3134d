#include "core/probe/Fault.h"

#include "core/base/JsonFields.h"

namespace halfwise::probe {

HALFWISE_JSON(Fault, ("symptom", symptom), ("symptom_step", symptomStep), ("grave", isGrave), ("beginning", beginning),
              ("step", moment.step), ("phase", moment.phase), ("module", module), ("op", op), ("source", source),
              ("inner_op", innerOp), ("inner_source", innerSource), ("code", code), ("dtype", dtype), ("count", count),
              ("nan", isNan), ("follows_mask", followsMask), ("compiled", isCompiled), ("scale", scale))

} // namespace halfwise::probe
