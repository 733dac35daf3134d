#include "core/engine/exec/CudaAccumulation.h"

#include <ATen/Dispatch.h>
#include <ATen/core/grad_mode.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/full_like.h>
#include <ATen/ops/index.h>
#include <ATen/ops/ones_like.h>
#include <ATen/ops/zeros_like.h>

namespace halfwise {
namespace {

/// CUDA's `index_put` adds the terms of one place in fp32 while a row fits into a warp.
constexpr std::int64_t kWarpSize = 32;

/// Terms on their way into a tensor.
struct Scatter {
    at::Tensor places; ///< for each term, the row-major position that it goes to
    at::Tensor terms;
    std::string reduction = "sum";
    bool includesSelf = true;
    bool roundsOnce = false;
};

at::Tensor accumulated(const at::Tensor& start, const at::Tensor& places, const at::Tensor& terms, bool multiplies)
{
    at::Tensor result = start.clone(at::MemoryFormat::Contiguous);
    const at::Tensor where = places.contiguous();
    const at::Tensor values = terms.expand_as(places).contiguous();
    const auto* place = where.const_data_ptr<std::int64_t>();
    AT_DISPATCH_REDUCED_FLOATING_TYPES(result.scalar_type(), "accumulated", [&] {
        auto* sums = result.mutable_data_ptr<scalar_t>();
        for (const scalar_t term :
             std::span(values.const_data_ptr<scalar_t>(), static_cast<std::size_t>(values.numel()))) {
            scalar_t& sum = sums[*place++];
            sum = multiplies ? sum * term : sum + term;
        }
    });
    return result;
}

at::Tensor scattered(const at::Tensor& self, const Scatter& scatter)
{
    const auto& [places, terms, reduction, includesSelf, roundsOnce] = scatter;
    if (roundsOnce)
        return self.to(at::kFloat).put(places, terms.expand_as(places).to(at::kFloat), true).to(self.scalar_type());
    const bool multiplies = reduction == "prod" || reduction == "multiply";
    const at::Tensor start =
        includesSelf ? self : self.put(places, at::full_like(places, multiplies ? 1 : 0, self.options()));
    at::Tensor result = accumulated(start, places, terms, multiplies);
    if (reduction != "mean")
        return result;
    // The count is a half sum too.
    const at::Tensor counts =
        accumulated(includesSelf ? at::ones_like(self) : at::zeros_like(self), places, at::ones_like(terms), false);
    return result.div_(counts.clamp_min(1));
}

/// The number of values in a row that `index_put` addresses as a whole.
std::int64_t rowSize(const at::Tensor& self, const c10::List<std::optional<at::Tensor>>& indices)
{
    std::int64_t axis = 0;
    std::int64_t addressed = 1;
    std::int64_t leading = 1; // the axes before the first index, which the kernel loops over
    std::int64_t skipped = 1;
    bool isFirst = true;
    bool hasGap = false;
    for (const std::optional<at::Tensor> index : indices) {
        if (!index || !index->defined()) {
            skipped *= self.size(axis++);
            continue;
        }
        hasGap = hasGap || (!isFirst && skipped != 1);
        leading = std::exchange(isFirst, false) ? skipped : leading;
        skipped = 1;
        const bool isMask = index->scalar_type() == at::kBool || index->scalar_type() == at::kByte;
        for (const std::int64_t end = axis + (isMask ? index->dim() : 1); axis < end; ++axis)
            addressed *= self.size(axis);
    }
    return self.numel() / addressed / (hasGap ? 1 : leading); // with a gap, the indexed axes move to the front
}

std::optional<Scatter> scatterOf(std::string_view name, const Values& arguments)
{
    const at::Tensor& self = arguments[0].toTensor();
    const auto positions = [&] { return at::arange(self.numel(), at::kLong).view(self.sizes()); };
    if (name.starts_with("index_put")) {
        if (!arguments.at(3).toBool())
            return std::nullopt;
        const auto indices = arguments[1].toOptionalTensorList();
        const at::Tensor places = at::index(positions(), indices);
        at::Tensor terms = arguments[2].toTensor();
        while (terms.dim() > places.dim()) // leading axes of size 1
            terms = terms.squeeze(0);
        return Scatter{places, terms, "sum", true, rowSize(self, indices) <= kWarpSize};
    }

    Scatter scatter;
    const bool namesReduction = arguments.size() > 4 && arguments[4].isString();
    if (namesReduction)
        scatter.reduction = arguments[4].toStringRef();
    if (scatter.reduction.starts_with("am") || (!namesReduction && name.find("_add") == std::string_view::npos))
        return std::nullopt; // amin, amax and a plain scatter only select
    scatter.includesSelf = arguments.size() <= 5 || !arguments[5].isBool() || arguments[5].toBool();
    const std::int64_t axis = arguments[1].toInt();
    const at::Tensor index = arguments[2].toTensor().to(at::kLong);
    if (name.starts_with("index_")) {
        scatter.places = positions().index_select(axis, index);
        scatter.terms = arguments[3].toTensor().reshape_as(scatter.places);
        if (!namesReduction)
            scatter.terms = scatter.terms.mul(at::full_like(scatter.terms, arguments[4].toScalar()));
    } else {
        scatter.places = positions().gather(axis, index);
        scatter.terms = arguments[3].isTensor() ? arguments[3].toTensor()
                                                : at::full_like(index, arguments[3].toScalar(), self.options());
        for (std::int64_t other = 0; other < std::min(index.dim(), scatter.terms.dim()); ++other)
            scatter.terms = scatter.terms.narrow(other, 0, index.size(other));
    }
    return scatter;
}

/// Along any axis but the last, each of CUDA's threads walks its column with a half accumulator. The last axis and a
/// single column are scanned as a tree, which does not stall.
at::Tensor scanned(const at::Tensor& self, std::int64_t axis, bool multiplies)
{
    if (c10::maybe_wrap_dim(axis, self.dim()) == self.dim() - 1 || self.size(axis) == self.numel())
        return {};
    at::Tensor result = self.clone(at::MemoryFormat::Contiguous);
    for (std::int64_t row = 1; row < self.size(axis); ++row) {
        const at::Tensor before = result.select(axis, row - 1);
        multiplies ? result.select(axis, row).mul_(before) : result.select(axis, row).add_(before);
    }
    return result;
}

} // namespace

std::optional<Values> accumulateAsCuda(const Instruction& instruction, const Values& arguments)
{
    const std::vector<at::Tensor> floats = floatsIn(arguments);
    const std::string_view name = instruction.name();
    const bool scans = name.starts_with("cum");
    const auto isOther = [&](const at::Tensor& tensor) { return tensor.scalar_type() != floats[0].scalar_type(); };
    if (floats.empty() || !floats[0].is_same(arguments[0].toTensor()) || !isHalf(dtypeOf(floats[0].scalar_type())) ||
        std::ranges::any_of(floats, isOther) || floats[0].dim() == 0 ||
        (scans && instruction.step().autocast && !instruction.writes())) // which autocast runs in fp32
        return std::nullopt;

    // The plain call checks the arguments, and may write over the first.
    Values before = arguments;
    before[0] = instruction.writes() ? floats[0].detach().clone() : floats[0];
    Values results = instruction.call(arguments);
    const at::Tensor& result = results.at(0).toTensor();
    if (isOther(result) ||
        std::ranges::any_of(tensorsIn(arguments), [](const at::Tensor& x) { return x.numel() == 0; }))
        return results;

    const at::NoGradGuard noPartOfTheModel;
    at::Tensor rounded;
    if (scans)
        rounded = scanned(before[0].toTensor(), arguments[1].toInt(), name.starts_with("cumprod"));
    else if (const std::optional<Scatter> scatter = scatterOf(name, before))
        rounded = scattered(before[0].toTensor(), *scatter);
    if (rounded.defined())
        result.variable_data().copy_(rounded); // unseen by autograd, which may have saved the result
    return results;
}

} // namespace halfwise
