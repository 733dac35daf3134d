#include "core/engine/Comparison.h"

#include "core/report/MeasuredPass.h"

#include <ATen/ops/isfinite.h>

namespace halfwise {

at::Tensor maskedOutIn(const at::Tensor& reference)
{
    return at::isfinite(reference).logical_and(reference.ge(kMaskedBelow)).logical_not();
}

void Distances::add(std::size_t key, const at::Tensor& value, const at::Tensor& reference)
{
    if (!isConvertible(value) || !isConvertible(reference) || value.sizes() != reference.sizes())
        return;
    const std::pair<const void*, const void*> identity{value.unsafeGetTensorImpl(), reference.unsafeGetTensorImpl()};
    const std::pair versions{value._version(), reference._version()};
    if (const auto earlier = m_compared.find(identity);
        earlier != m_compared.end() && earlier->second.versions == versions) {
        m_pairs.emplace_back(key, earlier->second.ticket);
        return;
    }
    const Scanner::Ticket ticket = m_scanner->compare(value, reference);
    m_pairs.emplace_back(key, ticket);
    m_compared.insert_or_assign(identity, Compared{weakly(value), weakly(reference), versions, ticket});
}

std::map<std::size_t, double> Distances::collect()
{
    const std::vector<Deviation> results = m_scanner->collectDeviations();
    std::map<std::size_t, double> worst;
    for (const auto& [key, ticket] : m_pairs)
        worst[key] = std::max(worst[key], results[ticket].distance());
    return worst;
}

bool agreesValueByValue(const at::Tensor& value, const at::Tensor& wide, bool allowMasks)
{
    constexpr double kTolerance = 0.01;

    if (value.sizes() != wide.sizes())
        return false;
    if (!isConvertible(value) || !isConvertible(wide))
        return value.is_complex() ? at::isfinite(value).all().item<bool>() : value.eq(wide).all().item<bool>();

    const at::Tensor got = value.to(at::kDouble);
    const at::Tensor want = wide.to(at::kDouble);
    const at::Tensor masked = want.le(kMaskConstant).logical_and(got.le(-limitsOf(DType::Fp16).largest));
    const at::Tensor ordinary = at::isfinite(want).logical_and(masked.logical_not());
    const at::Tensor rms = want.masked_select(ordinary).square().mean().sqrt();
    const at::Tensor close = got.sub(want).abs().le(want.abs().add(rms).mul(kTolerance));
    const at::Tensor right = close.logical_and(at::isfinite(want));
    return (allowMasks ? right.logical_or(masked) : right).all().item<bool>();
}

} // namespace halfwise
