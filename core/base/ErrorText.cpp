#include "core/base/ErrorText.h"

#include "core/base/Text.h"

#include <cmath>

namespace halfwise {

std::string errorText(double error)
{
    return formatNumber(error * 100, 2) + (std::isfinite(error) ? "%" : "");
}

} // namespace halfwise
