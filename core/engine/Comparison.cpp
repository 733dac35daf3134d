#include "core/engine/Comparison.h"

#include "core/base/Text.h"
#include "core/report/MeasuredPass.h"

#include <ATen/ops/isfinite.h>
#include <ATen/ops/view_as_real.h>
#include <fmt/format.h>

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

OutputComparison compareOutputs(const std::vector<at::Tensor>& outputs, const std::vector<at::Tensor>& reference,
                                const Scanner::Factory& scanner)
{
    if (outputs.size() != reference.size())
        return {Statistics::kInfinity, fmt::format("there are {}, and {} in the reference",
                                                   formatCount(outputs.size(), "output", "outputs"), reference.size())};
    OutputComparison comparison;
    Distances distances(scanner);
    for (std::size_t index = 0; index < outputs.size(); ++index) {
        const at::Tensor& got = outputs[index];
        const at::Tensor& wanted = reference[index];
        if (got.sizes() != wanted.sizes())
            return {Statistics::kInfinity, fmt::format("output {} has the shape [{}], and [{}] in the reference", index,
                                                       fmt::join(got.sizes(), ", "), fmt::join(wanted.sizes(), ", "))};
        if (isConvertible(got) || got.is_complex())
            comparison.error = 0;
        if (got.is_same(wanted))
            continue;
        if (got.is_complex() && wanted.is_complex()) {
            distances.add(0, at::view_as_real(got.resolve_conj()), at::view_as_real(wanted.resolve_conj()));
        } else if (got.is_floating_point() || got.is_complex()) {
            distances.add(0, got, wanted);
        } else if (const auto count = got.ne(wanted).count_nonzero().item<std::int64_t>();
                   count > 0 && comparison.mismatch.empty()) {
            comparison.mismatch = fmt::format("output {} is not floating, and differs from the reference's in {} of {}",
                                              index, formatCount(static_cast<std::uint64_t>(count)),
                                              formatCount(static_cast<std::uint64_t>(got.numel()), "value", "values"));
        }
    }
    if (comparison.error)
        comparison.error = distances.collect()[0];
    return comparison;
}

bool areFinite(const std::vector<at::Tensor>& tensors, const Scanner::Factory& scanner)
{
    return std::all_of(tensors.begin(), tensors.end(), [&](const at::Tensor& tensor) {
        return isConvertible(tensor) ? scanNow(scanner, tensor).allFinite()
                                     : !tensor.is_complex() || tensor.isfinite().all().item<bool>();
    });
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
