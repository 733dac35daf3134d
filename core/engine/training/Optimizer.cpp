#include "core/engine/training/Optimizer.h"

#include <ATen/Parallel.h>
#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/sqrt.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/view_as_real.h>
#include <ATen/ops/zeros_like.h>

namespace halfwise {
namespace {

/// Seven arrays of this many floats fit a core's second-level cache.
constexpr std::int64_t kTile = 32768;

/// A dense tensor's values in the order of its memory, with a complex one as two.
at::Tensor flat(const at::Tensor& tensor)
{
    const at::Tensor real = tensor.is_complex() ? at::view_as_real(tensor.detach()) : tensor.detach();
    return real.as_strided({real.numel()}, {1});
}

/// `values` in the layout of `like`, and on its device.
at::Tensor laidOut(const at::Tensor& values, const at::Tensor& like, at::ScalarType type)
{
    return at::empty_like(like, type).copy_(dense(values));
}

at::Tensor& sized(at::Tensor& room, const at::Tensor& like, at::ScalarType type)
{
    if (!room.defined() || room.numel() != like.numel())
        room = at::empty({like.numel()}, like.options().dtype(type));
    return room;
}

/// The least magnitude that rounds to infinity in the dtype.
double infiniteFrom(at::ScalarType type)
{
    return type == at::kHalf       ? sameBits<float>(kFp16InfiniteFrom)
           : type == at::kBFloat16 ? sameBits<float>(kBf16InfiniteFrom)
                                   : Statistics::kInfinity;
}

} // namespace

Optimizer::Arrays Optimizer::Arrays::part(std::int64_t start, std::int64_t length) const
{
    const auto cut = [&](const at::Tensor& whole) { return whole.defined() ? whole.narrow(0, start, length) : whole; };
    const at::Tensor own = cut(held);
    return {own, updated.is_same(held) ? own : cut(updated), cut(average), cut(squares), cut(momentum), cut(gradient)};
}

void Optimizer::add(std::size_t tensor, const at::Tensor& weight, const at::Tensor& stored)
{
    Arrays arrays;
    arrays.updated = arrays.held = flat(weight);
    if (m_recipe.masterWeights && isHalf(dtypeOf(weight.scalar_type())))
        arrays.updated = flat(laidOut(stored, weight, at::kFloat));
    m_parameters.push_back({tensor, weight, arrays});
}

void Optimizer::dropGradients()
{
    for (Parameter& parameter : m_parameters) {
        parameter.weight.mutable_grad().reset();
        parameter.arrays.gradient.reset();
    }
}

void Optimizer::prepare(Parameter& parameter) const
{
    const at::Tensor& gradient = parameter.weight.grad();
    Arrays& arrays = parameter.arrays;
    const bool fits = gradient.layout() == at::kStrided && gradient.strides() == parameter.weight.strides() &&
                      !gradient.is_conj() && !gradient.is_neg();
    arrays.gradient = flat(fits ? gradient : laidOut(gradient, parameter.weight, gradient.scalar_type()));
    if (parameter.steps++ > 0)
        return;
    if (m_recipe.optimizer.kind == OptimizerKind::AdamW) {
        arrays.average = at::zeros_like(arrays.updated);
        arrays.squares = at::zeros_like(arrays.updated);
    } else if (m_recipe.optimizer.momentum != 0) {
        const bool isUnscaledInFp32 =
            m_recipe.lossScale.kind != LossScale::Kind::None && isHalf(dtypeOf(arrays.updated.scalar_type()));
        arrays.momentum = at::zeros_like(arrays.updated, isUnscaledInFp32 ? at::kFloat : arrays.updated.scalar_type());
    }
}

void Optimizer::clip(double limit, double scale)
{
    std::vector<at::Tensor> gradients;
    std::vector<at::Tensor> norms;
    for (Parameter& parameter : m_parameters) {
        if (!parameter.arrays.gradient.defined())
            continue;
        Scratch own;
        gradients.push_back(parameter.arrays.gradient = trueGradient(parameter.arrays, scale, own));
        norms.push_back(at::linalg_vector_norm(gradients.back()));
    }
    if (norms.empty())
        return;
    // The arithmetic of clip_grad_norm_, in which Python's division is a product with the reciprocal.
    const at::Tensor factor = at::linalg_vector_norm(at::stack(norms)).add(1e-6).reciprocal().mul(limit).clamp_max(1);
    for (const at::Tensor& gradient : gradients)
        gradient.mul_(factor);
}

std::vector<ParameterUpdate> Optimizer::step(std::size_t index, double scale)
{
    m_rate = m_recipe.optimizer.rateAt(index);
    for (Parameter& parameter : m_parameters) {
        if (parameter.weight.grad().defined())
            prepare(parameter);
    }
    if (const std::optional<double> limit = m_recipe.optimizer.clipNorm)
        clip(*limit, std::exchange(scale, 1));

    std::vector<ParameterUpdate> updates;
    std::vector<at::Tensor> pending;
    for (const Parameter& parameter : m_parameters) {
        if (!parameter.arrays.gradient.defined())
            continue;
        updates.push_back({parameter.tensor, dtypeOf(parameter.arrays.updated.scalar_type())});
        if (m_options.inTiles)
            updates.back().counts = updateInTiles(parameter, scale);
        else
            pending.push_back(updateWhole(parameter, scale));
    }
    dropGradients();

    const at::Tensor tallies = pending.empty() ? at::Tensor() : at::stack(pending).cpu();
    for (std::size_t place = 0; place < pending.size(); ++place) {
        const double* row = tallies[static_cast<std::int64_t>(place)].const_data_ptr<double>();
        const auto count = [&](int column) { return static_cast<std::uint64_t>(row[column]); };
        updates[place].counts = {count(0), count(1), count(2), count(3), row[4], row[5]};
    }
    return updates;
}

at::Tensor Optimizer::trueGradient(const Arrays& arrays, double scale, Scratch& scratch) const
{
    const at::Tensor& gradient = arrays.gradient;
    const auto inverse = static_cast<float>(1 / scale);
    if (!isHalf(dtypeOf(gradient.scalar_type())))
        return scale == 1 ? gradient : gradient.mul_(inverse);

    // Taking the scale out in fp16 would flush what it had saved, which is why GradScaler refuses fp16 parameters.
    const bool scalesForSgd =
        m_recipe.optimizer.kind == OptimizerKind::Sgd && m_recipe.lossScale.kind != LossScale::Kind::None;
    if (scale == 1 && arrays.updated.is_same(arrays.held) && !scalesForSgd)
        return gradient;
    at::Tensor& wide = sized(scratch.wide, gradient, at::kFloat).copy_(gradient);
    if (scale != 1)
        wide.mul_(inverse);
    const bool averagesInHalf = arrays.average.defined() && arrays.average.scalar_type() != at::kFloat;
    return averagesInHalf ? gradient.copy_(wide) : wide;
}

at::Tensor Optimizer::sgdDirection(const Arrays& arrays, at::Tensor gradient, Scratch& scratch) const
{
    const OptimizerSettings& settings = m_recipe.optimizer;
    if (settings.decay() != 0)
        gradient = gradient.add(arrays.updated, settings.decay());
    if (arrays.momentum.defined())
        gradient = arrays.momentum.mul_(settings.momentum).add_(gradient);
    const DType dtype = dtypeOf(gradient.scalar_type());
    const bool wantsFp32 = isHalf(dtype) && (m_options.likeGpu || m_rate > limitsOf(dtype).largest);
    return wantsFp32 ? sized(scratch.wide, gradient, at::kFloat).copy_(gradient) : gradient;
}

Optimizer::Change Optimizer::update(const Arrays& arrays, int step, double scale, Scratch& scratch) const
{
    const OptimizerSettings& settings = m_recipe.optimizer;
    const at::Tensor& weight = arrays.updated;
    const at::Tensor gradient = trueGradient(arrays, scale, scratch);
    Change change{sized(scratch.before, weight, weight.scalar_type()), weight};
    if (settings.kind == OptimizerKind::Sgd) {
        change.before.copy_(weight);
        change.direction = sgdDirection(arrays, gradient, scratch);
        if (change.direction.scalar_type() == weight.scalar_type())
            weight.add_(change.direction, -m_rate);
        else // ATen would do the same through temporaries of its own
            weight.copy_(sized(scratch.divisor, weight, at::kFloat).copy_(weight).add_(change.direction, -m_rate));
    } else {
        const auto [beta1, beta2] = settings.betas;
        weight.mul_(1 - m_rate * settings.decay());
        change.before.copy_(weight);
        change.direction = arrays.average.lerp_(gradient, 1 - beta1);
        arrays.squares.mul_(beta2).addcmul_(gradient, gradient, 1 - beta2);
        change.divisor = at::sqrt_out(sized(scratch.divisor, weight, weight.scalar_type()), arrays.squares);
        change.divisor.div_(std::sqrt(1 - std::pow(beta2, step))).add_(settings.epsilon);
        weight.addcdiv_(change.direction, change.divisor, -m_rate / (1 - std::pow(beta1, step)));
    }
    if (!weight.is_same(arrays.held))
        arrays.held.copy_(weight);
    return change;
}

UpdateCounts Optimizer::updateInTiles(const Parameter& parameter, double scale) const
{
    const std::int64_t length = parameter.arrays.held.numel();
    const double limit = infiniteFrom(parameter.arrays.held.scalar_type());
    std::vector<UpdateCounts> tiles(static_cast<std::size_t>((length + kTile - 1) / kTile));
    at::parallel_for(0, std::ssize(tiles), 1, [&](std::int64_t first, std::int64_t end) {
        const at::AutoDispatchBelowADInplaceOrView plain;
        Scratch scratch;
        for (std::int64_t tile = first; tile < end; ++tile) {
            const std::int64_t count = std::min(kTile, length - tile * kTile);
            const auto [before, after, direction, divisor] =
                update(parameter.arrays.part(tile * kTile, count), parameter.steps, scale, scratch);
            tiles[static_cast<std::size_t>(tile)] =
                countUpdates({dtypeOf(after.scalar_type()), before.const_data_ptr(), after.const_data_ptr(),
                              divisor.defined() ? divisor.const_data_ptr() : nullptr, dtypeOf(direction.scalar_type()),
                              direction.const_data_ptr(), limit},
                             static_cast<std::size_t>(count));
        }
    });
    UpdateCounts counts;
    for (const UpdateCounts& tile : tiles)
        counts.merge(tile);
    return m_rate > 0 ? counts : UpdateCounts{.nonFinite = counts.nonFinite, .stalled = counts.stalled};
}

at::Tensor Optimizer::updateWhole(const Parameter& parameter, double scale) const
{
    Scratch scratch;
    const auto [before, after, direction, divisor] = update(parameter.arrays, parameter.steps, scale, scratch);
    const at::Tensor wide = direction.to(c10::promoteTypes(direction.scalar_type(), at::kFloat));
    const at::Tensor meant = (divisor.defined() ? wide.div(divisor) : wide).nan_to_num(0, 0, 0);
    meant.mul_(m_rate > 0);
    const at::Tensor lost = meant.masked_fill(after.ne(before), 0);
    const at::Tensor fits = parameter.arrays.held.isfinite();
    const at::Tensor stalled = fits.logical_and((divisor.defined() ? divisor : after).isinf());
    std::vector<at::Tensor> tally;
    const at::Tensor nonFinite =
        fits.logical_not().logical_and(before.to(parameter.arrays.held.scalar_type()).isfinite());
    for (const at::Tensor& counted : {meant, lost, nonFinite, stalled})
        tally.push_back(counted.count_nonzero().to(at::kDouble));
    for (const at::Tensor& summed : {meant, lost})
        tally.push_back(summed.square().sum(at::kDouble));
    return at::stack(tally);
}

} // namespace halfwise
