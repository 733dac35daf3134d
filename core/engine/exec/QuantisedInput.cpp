#include "core/engine/exec/QuantisedInput.h"

#include <ATen/ops/full.h>

namespace halfwise {
namespace {

/// CUDA would multiply by the reciprocal of a plain number, which rounds otherwise.
at::Tensor dividedBy(const at::Tensor& values, double divisor)
{
    return values.div(at::full({}, divisor, values.options()));
}

at::Tensor withoutZeros(const at::Tensor& scales, double replacement)
{
    return scales.masked_fill(scales.eq(0), replacement);
}

at::Tensor nearestLevels(const at::Tensor& scaled, LowBitFormat::Element element)
{
    if (element == LowBitFormat::Element::Integer)
        return scaled.clamp(-128, 127).round_();
    if (element == LowBitFormat::Element::E4M3)
        return scaled.clamp(-448, 448).to(at::kFloat8_e4m3fn).to(scaled.scalar_type());
    const at::Tensor limited = scaled.clamp(-6, 6);
    const at::Tensor size = limited.abs();
    const at::Tensor step = size.new_ones(size.sizes()).masked_fill_(size.lt(2), 0.5).masked_fill_(size.ge(4), 2);
    return limited.div(step).round_().mul_(step);
}

/// Adding a quarter to the mantissa and cutting that off moves a peak from 1.75 times a power of 2 up to the next.
at::Tensor mxScalesOf(const at::Tensor& peaks, LowBitFormat::Element element)
{
    const DType dtype = dtypeOf(peaks.scalar_type());
    const auto unit = static_cast<std::int64_t>(1 / limitsOf(dtype).epsilon);
    const at::ScalarType bits = isHalf(dtype) ? at::kShort : dtype == DType::Fp32 ? at::kInt : at::kLong;
    const at::Tensor powers = peaks.view(bits).add(unit / 4).bitwise_and(-unit).view(peaks.scalar_type());
    const at::Tensor exact = powers.to(at::kDouble).mul(element == LowBitFormat::Element::E4M3 ? 0x1p-8 : 0x1p-2);
    return withoutZeros(exact.clamp_min(0x1p-127).to(peaks.scalar_type()), 1);
}

at::Tensor scalesOf(const at::Tensor& peaks, const LowBitFormat& format)
{
    if (format.scaling == LowBitFormat::Scaling::Mx)
        return mxScalesOf(peaks, format.element);
    if (format.scaling == LowBitFormat::Scaling::Nv) {
        const at::Tensor wide = dividedBy(peaks, 6).to(c10::promoteTypes(peaks.scalar_type(), at::kFloat));
        return withoutZeros(nearestLevels(wide, LowBitFormat::Element::E4M3), 0.125);
    }
    return withoutZeros(dividedBy(peaks, format.element == LowBitFormat::Element::Integer ? 127.5 : 448),
                        limitsOf(dtypeOf(peaks.scalar_type())).epsilon);
}

} // namespace

at::Tensor quantisedInput(const at::Tensor& input, const LowBitFormat& format)
{
    if (!isConvertible(input) || input.numel() == 0 || input.dim() == 0)
        return input;
    const auto size = static_cast<std::int64_t>(format.groupWidth(static_cast<std::uint64_t>(input.size(-1))));
    const at::Tensor groups = input.unflatten(-1, {-1, size});
    const at::Tensor scales = scalesOf(groups.detach().abs().amax(-1, true), format);
    return nearestLevels(groups.div(scales), format.element).mul(scales).to(input.scalar_type()).flatten(-2);
}

} // namespace halfwise
