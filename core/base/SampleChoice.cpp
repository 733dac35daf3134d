#include "core/base/SampleChoice.h"

#include "core/base/JsonFields.h"

namespace halfwise {

HALFWISE_JSON(SampleChoice, ("used", used), ("of", of))

} // namespace halfwise
