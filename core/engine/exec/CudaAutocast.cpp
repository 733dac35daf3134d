// PyTorch's own autocast kernels pass over tensors of other devices. So these are registered for a dispatch key that
// is reserved for devices outside PyTorch, from the very lists of the PyTorch that the engine is built against.

#include "core/engine/exec/CudaAutocast.h"

#include "core/engine/exec/Operands.h"
#include "core/numeric/OperatorTraits.h"

#include <ATen/autocast_mode.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

namespace halfwise {
namespace {

constexpr c10::DispatchKey kKey = c10::DispatchKey::AutocastPrivateUse1;

thread_local at::ScalarType lowerType = at::kHalf;

/// Autocast's cast weights, while an AutocastCache is in use. Each entry keeps its weight, so that its address is not
/// reused.
thread_local std::optional<std::map<std::pair<const void*, at::ScalarType>, std::pair<at::Tensor, at::Tensor>>>
    castWeights;

enum class Policy { Lower, Fp32, Fp32UnlessNamed, Promote, Banned };

bool isEligible(const at::Tensor& tensor)
{
    return tensor.scalar_type() != at::kDouble;
}

at::Tensor castOnce(const at::Tensor& tensor, at::ScalarType type)
{
    if (!castWeights || type != lowerType || tensor.scalar_type() != at::kFloat || !tensor.requires_grad() ||
        !tensor.is_leaf() || tensor.is_view() || !at::GradMode::is_enabled())
        return tensor.to(type);
    auto& entry = (*castWeights)[{tensor.unsafeGetTensorImpl(), type}];
    if (!entry.first.defined())
        entry = {tensor, tensor.to(type)};
    return entry.second;
}

Values castEligible(const Values& values, at::ScalarType type)
{
    return mapFloats(values,
                     [&](const at::Tensor& tensor) { return isEligible(tensor) ? castOnce(tensor, type) : tensor; });
}

template <Policy policy>
void kernel(const c10::OperatorHandle& op, torch::jit::Stack* stack)
{
    TORCH_CHECK(policy != Policy::Banned, "on a GPU, it is unsafe to autocast");
    const c10::impl::ExcludeDispatchKeyGuard below(kKey);
    const auto& parameters = op.schema().arguments();
    const auto first = stack->end() - std::ssize(parameters);
    Values values(first, stack->end());
    stack->erase(first, stack->end());

    const std::vector<at::Tensor> floats = floatsIn(values);
    bool roundsOnce = false;
    if (policy == Policy::Lower) {
        values = castEligible(values, lowerType);
        const std::string_view name = std::string_view(op.schema().name()).substr(std::strlen("aten::"));
        roundsOnce = OperatorTraits::of(name).accumulatesWide && !floats.empty() &&
                     std::all_of(floats.begin(), floats.end(), isEligible);
    } else if (policy == Policy::Fp32UnlessNamed) {
        for (std::size_t i = 0; i < values.size(); ++i) {
            if (parameters[i].name() == "dtype" && values[i].isNone() && !floats.empty() && isEligible(floats[0]))
                values[i] = at::kFloat;
        }
    } else {
        const auto isWider = [](const at::Tensor& x) { return isEligible(x) && x.scalar_type() != lowerType; };
        if (policy == Policy::Fp32 || std::any_of(floats.begin(), floats.end(), isWider))
            values = castEligible(values, at::kFloat);
    }

    if (roundsOnce)
        values = castFloats(values, at::kFloat);
    op.callBoxed(values);
    for (c10::IValue& result : roundsOnce ? castFloats(values, lowerType) : values)
        stack->push_back(std::move(result));
}

/// `list` is such as "conv1d;pow, Scalar;", as the macros spell it.
template <Policy policy>
void registerKernels(torch::Library& library, std::string_view list)
{
    std::string name;
    for (const char c : list) {
        if (c == ';')
            library.impl(std::exchange(name, {}).c_str(), torch::CppFunction::makeFromBoxedFunction<kernel<policy>>());
        else if (c != ' ')
            name += c == ',' ? '.' : c;
    }
}

void registerAll()
{
    static torch::Library anything(torch::Library::IMPL, "_", kKey, __FILE__, __LINE__);
    if (!c10::Dispatcher::singleton().hasBackendFallbackForDispatchKey(kKey))
        anything.fallback(torch::CppFunction::makeFallthrough());

    static torch::Library aten(torch::Library::IMPL, "aten", kKey, __FILE__, __LINE__);
#define HALFWISE_NAME(...) #__VA_ARGS__ ";"
    registerKernels<Policy::Lower>(aten, AT_FORALL_LOWER_PRECISION_FP(HALFWISE_NAME));
    registerKernels<Policy::Fp32>(aten, AT_FORALL_FP32(HALFWISE_NAME));
    registerKernels<Policy::Fp32UnlessNamed>(aten, AT_FORALL_FP32_SET_OPT_DTYPE(HALFWISE_NAME));
    registerKernels<Policy::Promote>(aten, AT_FORALL_PROMOTE(HALFWISE_NAME));
#undef HALFWISE_NAME
    // What the lists leave to other places: cuDNN's recurrent layers, two old overloads, a sum in disguise,
    // and the one ban.
    registerKernels<Policy::Lower>(aten, "lstm.input;lstm.data;gru.input;gru.data;rnn_tanh.input;rnn_tanh.data;"
                                         "rnn_relu.input;rnn_relu.data;");
    registerKernels<Policy::Fp32>(aten, "norm.Scalar;norm.ScalarOpt_dim;trace;");
    registerKernels<Policy::Banned>(aten, "binary_cross_entropy;");
}

} // namespace

CudaAutocastOnCpu::CudaAutocastOnCpu(at::ScalarType type)
    : m_keys(c10::impl::tls_local_dispatch_key_set().included_.add(kKey),
             c10::impl::tls_local_dispatch_key_set().excluded_.remove(kKey))
{
    static std::once_flag registered;
    std::call_once(registered, registerAll);
    lowerType = type;
}

AutocastCache::AutocastCache()
{
    castWeights.emplace();
}

AutocastCache::~AutocastCache()
{
    castWeights.reset();
    at::autocast::clear_cache();
}

bool AutocastCache::isInUse()
{
    return castWeights.has_value();
}

} // namespace halfwise
